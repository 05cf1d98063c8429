apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scc.yaml]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: nodeagent, namespace: nodeagent}
      spec:
        template:
          metadata:
            annotations:
              openshift.io/required-scc: nodeagent
          spec:
            containers:
              - name: nodeagent
                securityContext:
                  # The only container type that SELinux lets talk to systemd.
                  seLinuxOptions: {type: spc_t}
