apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scc.yaml]
configurations: [names.yaml]
components: [namespace-uid]
patches:
  # The pod names no SELinux options, since the SCC supplies them.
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
# Only the port of LISTEN changes, so this and the monitoring component go in either order.
replacements:
  - source: {kind: DaemonSet, name: nodeagent, fieldPath: "spec.template.spec.containers.[name=nodeagent].ports.[name=metrics].containerPort"}
    targets:
      - select: {kind: DaemonSet, name: nodeagent}
        fieldPaths: ["spec.template.spec.containers.[name=nodeagent].env.[name=LISTEN].value"]
        options: {delimiter: ":", index: 1}
