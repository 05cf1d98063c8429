apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scc.yaml]
configurations: [names.yaml]
patches:
  # The pod names no SELinux options, since the SCC gives it them.
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: nodeagent, namespace: nodeagent}
      spec:
        template:
          metadata:
            annotations:
              openshift.io/required-scc: nodeagent
  # Ports 9000-9999 are open between nodes, and OpenShift's own services leave this one free.
  # Source: openshift/enhancements, dev-guide/host-port-registry.md.
  - target: {kind: DaemonSet, name: nodeagent}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/ports/0/containerPort, value: 9758}
  # The SCC gives the canary a uid from its namespace's range, and refuses any other.
  - target: {kind: DaemonSet, name: nodeagent-canary}
    patch: |
      - {op: remove, path: /spec/template/spec/securityContext/runAsUser}
# Only the port of LISTEN changes, so this and the monitoring component go in either order.
replacements:
  - source: {kind: DaemonSet, name: nodeagent, fieldPath: "spec.template.spec.containers.[name=nodeagent].ports.[name=metrics].containerPort"}
    targets:
      - select: {kind: DaemonSet, name: nodeagent}
        fieldPaths: ["spec.template.spec.containers.[name=nodeagent].env.[name=LISTEN].value"]
        options: {delimiter: ":", index: 1}
