# Kubernetes 1.30 or later, with each agent held to its own node, and keeping its history.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
components: [../components/confinement, ../components/history]
patches:
  # An overlay's namespace takes the Role for events out of default, and no renaming keeps a right to one namespace
  # pointed at the agent's. So these two hold everywhere. The policy still limits the events.
  - target: {kind: ClusterRole, name: nodeagent}
    patch: |
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [events], verbs: [create]}}
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}}
