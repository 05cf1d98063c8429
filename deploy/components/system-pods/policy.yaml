# The right to delete pods reaches every pod in the cluster. This policy narrows it to the listed DaemonSets' pods on the agent's node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-system-pods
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
    # The marker comes with the policy of move-pods, which judges every pod that is not a DaemonSet's.
    - name: not-a-move
      expression: >-
        oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind == 'DaemonSet') ||
        !authorizer.group('nodeagent').resource('agents').check('move-pods').allowed() ||
        authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    # 'make deploy' and the chart put repair.systemPods here. With kustomize alone, patch them in.
    - name: daemonSets
      expression: "['kube-system/kube-proxy']"
    # The API server has by now put the pod's own grace period in a request that names none.
    - name: ownGrace
      expression: oldObject.spec.?terminationGracePeriodSeconds.orValue(30)
  validations:
    - message: nodeagent may delete only pods of the node that its pod is on
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [oldObject.spec.?nodeName.orValue('')]
    - message: nodeagent may replace only the pod of a DaemonSet that was in repair.systemPods when it was installed
      expression: |-
        oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.apiVersion == 'apps/v1' &&
          o.kind == 'DaemonSet' && request.namespace + '/' + o.name in variables.daemonSets)
    - message: nodeagent may not delete a pod by force, or change its grace period
      expression: dyn(request.options).?gracePeriodSeconds.orValue(variables.ownGrace) == variables.ownGrace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-system-pods
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-system-pods
  validationActions: [Deny]
