# A dry run reads the pauses and the slots, so it has the rights of repair.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../repair]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: nodeagent, namespace: nodeagent}
      spec:
        template:
          spec:
            containers:
              - name: nodeagent
                env:
                  - {name: REPAIR, value: dry-run}
