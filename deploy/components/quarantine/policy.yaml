# This policy narrows the right to create and delete Leases to the slots of the agent's own node.
# It keeps its released name, since an upgrade would leave a policy of the old name behind.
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
    - {name: isSlot, expression: "variables.lease.metadata.name.matches('^(dry-run-)?quarantine-[0-9]{1,2}$')"}
    - {name: node, expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])"}
  validations:
    - message: nodeagent may make only repair slots and quarantine slots, and the four for asking witnesses
      expression: request.operation != 'CREATE' || variables.isSlot || variables.lease.metadata.name.matches('^(repair-|witness-[0-3]$)')
    - message: nodeagent may delete no Lease but a quarantine slot
      expression: request.operation != 'DELETE' || variables.isSlot
    - message: nodeagent may take and free a quarantine slot only for the node that its pod is on, and may change none
      expression: "!variables.isSlot || request.operation != 'UPDATE' && variables.node == [variables.lease.spec.?holderIdentity.orValue('')]"
    - message: a quarantine slot must be owned by its node alone, and go when that does
      expression: >-
        !variables.isSlot || request.operation != 'CREATE' || !has(object.metadata.finalizers) &&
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
