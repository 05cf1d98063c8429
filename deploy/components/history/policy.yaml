# The right to write ConfigMaps could change every agent's config. This policy narrows it to the history of the agent's own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-history
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [configmaps]}
  matchConditions:
    # components/confinement/policy.yaml explains this. This marker is in the same Role as the right.
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('histories').namespace(request.namespace).check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('histories').namespace(request.namespace).check('never-granted').allowed()
  variables:
    - {name: name, expression: "request.operation == 'DELETE' ? oldObject.metadata.name : object.metadata.name"}
    - {name: own, expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]).map(n, 'nodeagent-history.' + n) == [variables.name]"}
    - {name: data, expression: "object.?data.orValue({})"}
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
    - {name: writers, expression: "dyn(object.metadata).?managedFields.orValue([])"}
    # A policy has no clock. But the API server dates each update under its field manager, whatever the request says,
    # unless it has over ten managers to fold together. Source: kubernetes/apimachinery, pkg/util/managedfields/internal.
    - name: hasExpired
      expression: |-
        dyn(request.options).?fieldManager.orValue('') == 'nodeagent-expiry' && size(variables.writers) <= 6 &&
          variables.writers.exists(w, w.manager == 'nodeagent-expiry') && variables.writers.all(w, w.manager != 'nodeagent-expiry' ||
          timestamp(w.time) >= timestamp((int(oldObject.metadata.labels['nodeagent/history-day']) + 46) * 86400))
    - name: onlyMarks
      expression: |-
        variables.data == oldObject.?data.orValue({}) && !('nodeagent/expired' in oldObject.metadata.labels) &&
          variables.labels == {'nodeagent/history-day': string(oldObject.metadata.labels['nodeagent/history-day']), 'nodeagent/expired': 'true'}
  validations:
    - message: nodeagent may write only the history of the node that its pod is on, and delete another only 45 days after its last write
      expression: |-
        variables.own || variables.name.startsWith('nodeagent-history.') && (
          request.operation == 'UPDATE' && variables.onlyMarks && variables.hasExpired ||
          request.operation == 'DELETE' && 'nodeagent/expired' in oldObject.metadata.?labels.orValue({}))
    - message: a history may hold at most 40 records, in 32 KiB
      expression: >-
        request.operation == 'DELETE' || !has(object.binaryData) && size(variables.data) <= 41 &&
        variables.data.map(key, size(bytes(variables.data[key]))).sum() <= 32768
    - message: a history must have its day, and no other label, annotation, owner or finalizer
      expression: |-
        request.operation == 'DELETE' || !variables.own && object.metadata.?annotations == oldObject.metadata.?annotations ||
          'nodeagent/history-day' in variables.labels && size(variables.labels) == 1 && !has(object.metadata.annotations)
    - message: a history must outlive its node, and stay free to change and to go
      expression: >-
        request.operation == 'DELETE' ||
        !has(object.metadata.ownerReferences) && !has(object.metadata.finalizers) && !has(object.immutable)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-history
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-history
  validationActions: [Deny]
