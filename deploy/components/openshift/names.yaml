# The pod must ask for the SCC by the name that an overlay gives it. kustomize takes an SCC for an object of
# another namespace, and follows no reference to it, so this follows the account, which has the same name.
nameReference:
  - kind: ServiceAccount
    fieldSpecs:
      - {kind: DaemonSet, path: spec/template/metadata/annotations/openshift.io\/required-scc}
