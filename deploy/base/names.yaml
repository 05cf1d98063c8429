# When an overlay renames a component's policy, the binding must follow, or it enforces nothing.
# The kustomize in kubectl 1.30 does not know this reference.
nameReference:
  - kind: ValidatingAdmissionPolicy
    group: admissionregistration.k8s.io
    fieldSpecs:
      - {kind: ValidatingAdmissionPolicyBinding, group: admissionregistration.k8s.io, path: spec/policyName}
