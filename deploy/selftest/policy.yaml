# A write to nodes/status can change labels and conditions. This policy narrows it to asking for the tests.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-selftest
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - name: from-the-test
      expression: request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent-selftest'
  variables:
    - {name: requests, expression: "['nodeagent/run-selftest', 'nodeagent/run-canary']"}
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - message: this account may only ask for a self-test and a canary
      expression: |-
        variables.after.all(k, k in variables.requests || k in variables.before && variables.before[k] == variables.after[k]) &&
          variables.before.all(k, k in variables.requests || k in variables.after) && object.status == oldObject.status &&
          object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
          object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-selftest
spec:
  policyName: nodeagent-selftest
  validationActions: [Deny]
