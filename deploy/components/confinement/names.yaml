# A binding that names no policy enforces nothing, and kubectl 1.30's kustomize does not rename this reference by itself.
nameReference:
  - kind: ValidatingAdmissionPolicy
    group: admissionregistration.k8s.io
    fieldSpecs:
      - {kind: ValidatingAdmissionPolicyBinding, group: admissionregistration.k8s.io, path: spec/policyName}
