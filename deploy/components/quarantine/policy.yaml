# The right to patch nodes could cordon, relabel or empty any of them. This leaves one taint of it.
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
    - message: nodeagent may taint only the node that its pod is on
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: nodeagent may change only its own taint
      expression: variables.now.filter(t, t.key != variables.key) == variables.was.filter(t, t.key != variables.key)
    # One with another effect is a person's, which the agent may leave in place.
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-quarantine-places
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  matchConditions:
    # components/confinement/policy.yaml explains this.
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('agents').check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    - {name: lease, expression: "request.operation == 'CREATE' ? object : oldObject"}
    - {name: isPlace, expression: "variables.lease.metadata.name.matches('^quarantine-[0-9]{1,2}$')"}
    - {name: node, expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])"}
  validations:
    - message: nodeagent may make only repair slots and places in quarantine
      expression: request.operation != 'CREATE' || variables.isPlace || variables.lease.metadata.name.startsWith('repair-')
    - message: nodeagent may delete no Lease but a place in quarantine
      expression: request.operation != 'DELETE' || variables.isPlace
    - message: nodeagent may take and free a place in quarantine only for the node that its pod is on, and may change none
      expression: "!variables.isPlace || request.operation != 'UPDATE' && variables.node == [variables.lease.spec.?holderIdentity.orValue('')]"
    - message: a place in quarantine must be owned by its node alone, and go when that does
      expression: >-
        !variables.isPlace || request.operation != 'CREATE' || !has(object.metadata.finalizers) &&
        object.metadata.?ownerReferences.orValue([]).map(o, o.name) == variables.node &&
        object.metadata.ownerReferences.all(o, o.apiVersion == 'v1' && o.kind == 'Node' && !has(o.blockOwnerDeletion))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-quarantine-places
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-quarantine-places
  validationActions: [Deny]
