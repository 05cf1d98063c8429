# Needs the confinement component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [taint, policy.yaml, rbac.yaml]
components: [../quarantine-dry-run]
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
                  - {name: QUARANTINE, value: "on"}
