# Running agents take up a change to this. docs/configuration.md lists the keys.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeagent
  namespace: nodeagent
data:
  config.yaml: |
    {}
