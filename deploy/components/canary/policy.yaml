# This policy bounds what one request for witnesses can ask of the fleet. nodeagent-own-name holds it to the asker's own name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-witness
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [leases]
  matchConditions:
    # components/confinement/policy.yaml explains this.
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('agents').check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    - {name: isSlot, expression: "object.metadata.name.matches('^witness-[0-3]$')"}
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: annotations, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - message: nodeagent may name witnesses only on a witness slot
      expression: variables.isSlot || !variables.labels.exists(k, k.startsWith('nodeagent/witness'))
    - message: a witness slot must have its label, and may name at most three witnesses
      expression: >-
        !variables.isSlot || 'nodeagent/witness-slot' in variables.labels && size(variables.labels) <= 4 &&
        variables.labels.all(k, k.startsWith('nodeagent/witness-'))
    - message: a witness slot may hold only its test and its witnesses' names, and have no owner or finalizer
      expression: >-
        !variables.isSlot || !has(object.metadata.finalizers) && !has(object.metadata.ownerReferences) &&
        variables.annotations.all(k, k in ['nodeagent/test', 'nodeagent/witnesses'] && size(variables.annotations[k]) < 800)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-witness
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-witness
  validationActions: [Deny]
