# RBAC cannot say "your own node", and a write to nodes/status can also change
# labels and annotations. These policies close both gaps.
#
# kustomize renames an account, but not its name in an expression. So every policy also knows the agent by a marker:
# the right to "confine" agents, which allows nothing, and which comes in the same roles as the rights to write.
# Only an account with nodeagent in its name is asked about, so no kubelet or controller waits for the authorizer.
# One that also has a verb that no role names has a wildcard, as an admin does, and is not the agent.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-node
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('agents').check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: ourAnnotations
      expression: >-
        ['nodeagent/rule-conditions', 'nodeagent/last-repair', 'nodeagent/findings',
        'nodeagent/last-canary', 'nodeagent/run-canary', 'nodeagent/quarantine', 'nodeagent/witness', 'nodeagent/paths',
        'nodeagent/hand-over', 'nodeagent/run-selftest', 'nodeagent/selftest']
    - name: was
      expression: oldObject.status.?conditions.orValue([])
    - name: now
      expression: object.status.?conditions.orValue([])
    - name: ruled
      expression: variables.before[?'nodeagent/rule-conditions'].orValue('').split(',')
    - name: claimed
      expression: variables.after[?'nodeagent/rule-conditions'].orValue('').split(',')
    - name: builtInConditions
      expression: >-
        ['PodCgroupProblem', 'SystemdProblem', 'KubeletSyncProblem', 'PodVolumeProblem', 'PodTerminationProblem', 'SystemPodProblem',
        'PodNetworkProblem', 'RemediationNeeded']
    - name: ours
      expression: variables.builtInConditions + variables.ruled + variables.claimed
  validations:
    - message: nodeagent may change only the node that its pod is on
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
    - message: nodeagent may change only its own annotations
      expression: >-
        variables.after.all(k, k in variables.ourAnnotations || k in variables.before && variables.before[k] == variables.after[k]) &&
        variables.before.all(k, k in variables.ourAnnotations || k in variables.after)
    - message: nodeagent may not change a node's labels, finalizers or owners
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
    - message: a rule of nodeagent's may not claim a condition that another writer has set
      expression: >-
        variables.claimed.all(t, t in variables.ruled || !variables.was.exists(c, c.type == t)) &&
        !variables.claimed.exists(t, t in ['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable'])
    - message: nodeagent may change only its own conditions
      expression: >-
        variables.now.all(c, c.type in variables.ours || c in variables.was) &&
        variables.was.all(c, c.type in variables.ours || c in variables.now)
    - message: nodeagent may change nothing in a node's status but conditions
      expression: >-
        dyn(object.status).all(k, k == 'conditions' || k in dyn(oldObject.status) && dyn(object.status)[k] == dyn(oldObject.status)[k]) &&
        dyn(oldObject.status).all(k, k == 'conditions' || k in dyn(object.status))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-node
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-own-name
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}
  matchConditions:
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('agents').check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: aboutItsNode
      expression: >-
        request.namespace == 'default' && dyn(object).involvedObject.kind == 'Node' && variables.node == [dyn(object).involvedObject.name]
    # The event does not show where its pod was, so it must at least say who sent it.
    - name: aboutAMove
      expression: >-
        dyn(object).involvedObject.kind == 'Pod' && dyn(object).?reason.orValue('') == 'PodMoved' &&
        dyn(object).source.?component.orValue('') == 'nodeagent' && variables.node == [dyn(object).source.?host.orValue('')] &&
        authorizer.group('').resource('pods').namespace(request.namespace).check('delete').allowed()
  validations:
    - message: nodeagent may send events only about the node that its pod is on, and the pods that it moves from there
      expression: request.resource.resource != 'events' || variables.aboutItsNode || variables.aboutAMove
    - message: nodeagent may take a slot only in its own node's name, and free only its own
      expression: >-
        request.resource.resource != 'leases' || variables.node == [dyn(object).spec.?holderIdentity.orValue('')] ||
        dyn(object).spec.?holderIdentity.orValue('') == '' && oldObject != null && variables.node == [dyn(oldObject).spec.?holderIdentity.orValue('')]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-own-name
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-own-name
  validationActions: [Deny]
