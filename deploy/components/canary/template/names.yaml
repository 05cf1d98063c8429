# The policy admits the template's name, account and class, which an overlay renames alike.
nameReference:
  - kind: DaemonSet
    fieldSpecs:
      - {kind: Namespace, path: metadata/annotations/nodeagent\/canary-name}
