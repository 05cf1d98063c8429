# The right to patch nodes could cordon, relabel or empty any of them. This policy narrows that right to one taint.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-quarantine
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    # components/confinement/policy.yaml explains this.
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('agents').check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    - {name: key, expression: "'status-taint.cluster-autoscaler.kubernetes.io/nodeagent'"}
    - {name: was, expression: "oldObject.spec.?taints.orValue([])"}
    - {name: now, expression: "object.spec.?taints.orValue([])"}
    - {name: ours, expression: "variables.now.filter(t, t.key == variables.key)"}
  validations:
    # hooks/kustomization.yaml replaces the first validation, so keep this one first.
    - message: nodeagent may taint only the node that its pod is on
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: nodeagent may change only its own taint
      expression: variables.now.filter(t, t.key != variables.key) == variables.was.filter(t, t.key != variables.key)
    # A taint with this key and another effect was set by a person, and the agent may leave it.
    - message: nodeagent's taint must be NoSchedule
      expression: variables.ours.all(t, t.effect == 'NoSchedule' || t in variables.was)
    - message: nodeagent may change nothing in a node's spec but its taint
      expression: >-
        dyn(object.spec).all(k, k == 'taints' || k in dyn(oldObject.spec) && dyn(object.spec)[k] == dyn(oldObject.spec)[k]) &&
        dyn(oldObject.spec).all(k, k == 'taints' || k in dyn(object.spec))
    - message: nodeagent may not change a node's metadata along with its taint
      expression: |-
        dyn(object.metadata).all(k, k in ['managedFields', 'generation'] ||
          k in dyn(oldObject.metadata) && dyn(object.metadata)[k] == dyn(oldObject.metadata)[k]) &&
        dyn(oldObject.metadata).all(k, k in dyn(object.metadata))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-quarantine
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-quarantine
  validationActions: [Deny]
