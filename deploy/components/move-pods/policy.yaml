# The right to delete pods reaches every pod in the cluster. This policy narrows it to pods that lose nothing.
# A policy sees the pod and not its node, so only the agent checks that the node is tainted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-move-pods
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
    # components/confinement/policy.yaml explains this.
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('agents').check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
    - name: not-its-canary
      expression: >-
        request.namespace != 'nodeagent-canary' ||
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) != [request.name]
    # The marker comes with the policy of system-pods, which judges a DaemonSet's pod.
    - name: not-a-replacement
      expression: >-
        !oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind == 'DaemonSet') ||
        !authorizer.group('nodeagent').resource('agents').check('replace-system-pods').allowed() ||
        authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    - name: containers
      expression: oldObject.status.?initContainerStatuses.orValue([]) + oldObject.status.?containerStatuses.orValue([])
    # The API server has by now put the pod's own grace period in a request that names none.
    - name: ownGrace
      expression: oldObject.spec.?terminationGracePeriodSeconds.orValue(30)
  validations:
    - message: nodeagent may delete only pods of the node that its pod is on
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [oldObject.spec.?nodeName.orValue('')]
    - message: nodeagent may delete only a ReplicaSet's pod
      expression: |-
        oldObject.metadata.?ownerReferences.orValue([]).exists(o,
          o.?controller.orValue(false) && o.apiVersion == 'apps/v1' && o.kind == 'ReplicaSet')
    - message: nodeagent may delete only a pending pod in which no container has ever started
      expression: |-
        oldObject.status.?phase.orValue('') == 'Pending' && variables.containers.all(c, c.restartCount == 0 &&
          !c.?state.?running.hasValue() && !c.?state.?terminated.hasValue() && !c.?lastState.?terminated.hasValue())
    - message: nodeagent may not delete a pod by force, or change its grace period
      expression: dyn(request.options).?gracePeriodSeconds.orValue(variables.ownGrace) == variables.ownGrace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-move-pods
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-move-pods
  validationActions: [Deny]
