# The right to create a pod is the right to run anything on any node. This policy narrows that right to the canary.
# Fields are allowed by name, so one that a later Kubernetes adds is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-canary
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: nodeagent-canary}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    # The policy also holds the host service, and whatever other account is ever bound to the role.
    - name: from-a-service-account
      expression: request.userInfo.username.startsWith('system:serviceaccount:')
  variables:
    - {name: meta, expression: dyn(object.metadata)}
    - {name: pod, expression: dyn(object.spec)}
    - {name: container, expression: "variables.pod.containers[0]"}
    - {name: given, expression: namespaceObject.metadata.annotations}
    - {name: template, expression: "variables.given['nodeagent/canary-name']"}
    # SCC admission picks the uid, the group and the SELinux level from the namespace's ranges, and refuses others.
    - {name: openShift, expression: "'openshift.io/sa.scc.uid-range' in variables.given"}
    - name: labels
      expression: >-
        {'app.kubernetes.io/name': 'nodeagent-canary', 'sidecar.istio.io/inject': 'false', 'istio.io/dataplane-mode': 'none',
        'kuma.io/sidecar-injection': 'disabled', 'admission.datadoghq.com/enabled': 'false'}
    - name: annotations
      expression: >-
        {'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true', 'linkerd.io/inject': 'disabled',
        'consul.hashicorp.com/connect-inject': 'false', 'kubernetes.azure.com/no-http-proxy-vars': 'true',
        'openshift.io/required-scc': 'restricted-v2'}
    # The agent adds the first. The API server's own admission adds the rest: PodTopologyLabels, LimitRanger and OpenShift's SCC.
    - {name: addedLabels, expression: "['nodeagent/endpoint', 'topology.kubernetes.io/region', 'topology.kubernetes.io/zone']"}
    - name: addedAnnotations
      expression: >-
        ['kubernetes.io/limit-ranger'] + (variables.openShift ?
        ['openshift.io/scc', 'security.openshift.io/validated-scc-subject-type', 'seccomp.security.alpha.kubernetes.io/pod'] : [])
    - {name: testsPaths, expression: "has(variables.container.livenessProbe) && variables.pod.dnsPolicy == 'ClusterFirst'"}
    - name: probes
      expression: >-
        {'readinessProbe': {'exec': dyn({'command': ['/nodeagent', 'version']}),
        'periodSeconds': dyn(5), 'timeoutSeconds': dyn(10), 'successThreshold': dyn(1), 'failureThreshold': dyn(1000)},
        'livenessProbe': {'httpGet': dyn({'path': dyn('/'), 'port': dyn(20259), 'scheme': dyn('HTTP')}),
        'periodSeconds': dyn(2), 'timeoutSeconds': dyn(10), 'successThreshold': dyn(1), 'failureThreshold': dyn(1000)}}
    - name: projections
      expression: >-
        [dyn({'secret': {'name': dyn('nodeagent-canary-none'), 'optional': dyn(true)}}),
        dyn({'downwardAPI': {'items': [{'path': dyn('name'), 'fieldRef': dyn({'apiVersion': 'v1', 'fieldPath': 'metadata.name'})}]}})]
    - name: volumes
      expression: >-
        [{'name': dyn('disk'), 'configMap': dyn({'name': dyn('kube-root-ca.crt'), 'optional': dyn(true), 'defaultMode': dyn(420)})},
        {'name': dyn('memory'), 'projected': dyn({'defaultMode': dyn(420), 'sources': dyn(variables.projections)})}]
    - name: podFields
      expression: >-
        {'serviceAccountName': dyn(variables.template), 'automountServiceAccountToken': dyn(false),
        'priorityClassName': dyn(variables.template), 'preemptionPolicy': dyn('Never'), 'schedulerName': dyn('default-scheduler'),
        'dnsPolicy': dyn(variables.testsPaths ? 'ClusterFirst' : 'Default'),
        'enableServiceLinks': dyn(false), 'restartPolicy': dyn('OnFailure'),
        'activeDeadlineSeconds': dyn(600), 'terminationGracePeriodSeconds': dyn(1), 'tolerations': dyn([{'operator': 'Exists'}]),
        'volumes': dyn(variables.volumes)}
    # Admission derives the first two. A pull secret can only be one that an admin has put in this namespace.
    - name: otherPodFields
      expression: "['serviceAccount', 'priority', 'imagePullSecrets', 'nodeName', 'containers', 'securityContext']"
    - name: containerFields
      expression: >-
        {'name': dyn('canary'), 'args': dyn(['canary']),
        'volumeMounts': dyn(['disk', 'memory'].map(n, {'name': dyn(n), 'mountPath': dyn('/canary/' + n), 'readOnly': dyn(true)})),
        'terminationMessagePath': dyn('/dev/termination-log'), 'terminationMessagePolicy': dyn('File')}
    # A test of pulls changes the pull policy, and so does AlwaysPullImages. No policy changes which image runs.
    - name: otherContainerFields
      expression: >-
        ['image', 'imagePullPolicy', 'resources', 'securityContext'] + (variables.testsPaths ? ['env', 'readinessProbe', 'livenessProbe'] : [])
    - name: podSecurity
      expression: "{'runAsNonRoot': dyn(true), 'seccompProfile': dyn({'type': 'RuntimeDefault'})}"
    - name: containerSecurity
      expression: "{'allowPrivilegeEscalation': dyn(false), 'readOnlyRootFilesystem': dyn(true), 'capabilities': dyn({'drop': ['ALL']})}"
    - name: unknownFields
      expression: |-
        variables.meta.filter(k, !(k in ['name', 'namespace', 'uid', 'creationTimestamp', 'generation', 'managedFields',
          'labels', 'annotations', 'ownerReferences'])) +
        variables.pod.filter(k, !(k in variables.podFields) && !(k in variables.otherPodFields)) +
        variables.container.filter(k, !(k in variables.containerFields) && !(k in variables.otherContainerFields))
    - name: changedFields
      expression: >-
        variables.podFields.filter(k, !(k in variables.pod) || variables.pod[k] != variables.podFields[k]) +
        variables.containerFields.filter(k, !(k in variables.container) || variables.container[k] != variables.containerFields[k]) +
        variables.probes.filter(k, variables.testsPaths && (!(k in variables.container) || variables.container[k] != variables.probes[k]))
    - name: changedMetadata
      expression: >-
        variables.labels.filter(k, variables.meta.?labels[?k].orValue('') != variables.labels[k]) +
        variables.annotations.filter(k, variables.meta.?annotations[?k].orValue('') != variables.annotations[k]) +
        variables.meta.?labels.orValue({}).filter(k, !(k in variables.labels) && !(k in variables.addedLabels)) +
        variables.meta.?annotations.orValue({}).filter(k, !(k in variables.annotations) && !(k in variables.addedAnnotations))
  validations:
    - message: a canary must have the name of the node that it is bound to
      expression: variables.pod.?nodeName.orValue('') == object.metadata.name
    - message: a canary has one container
      expression: size(variables.pod.containers) == 1
    - messageExpression: "'a canary runs only the image ' + variables.given['nodeagent/canary-image']"
      expression: variables.container.image == variables.given['nodeagent/canary-image']
    - messageExpression: "'a canary may not have ' + variables.unknownFields.join(', ')"
      expression: size(variables.unknownFields) == 0
    - messageExpression: "'a canary may not differ from its template in ' + variables.changedFields.join(', ')"
      expression: size(variables.changedFields) == 0
    - messageExpression: "'a canary may not differ from its template in the label or annotation ' + variables.changedMetadata.join(', ')"
      expression: size(variables.changedMetadata) == 0
    - message: a canary's env may hold only the addresses of a few peers
      expression: |-
        size(variables.container.?env.orValue([])) <= 2 && variables.container.?env.orValue([]).all(e, !has(e.valueFrom) &&
          e.name in ['PEER_NODES', 'PEER_PODS'] && e.?value.orValue('').matches('^([0-9a-f.:\\[\\]]{1,47},?){0,9}$'))
    - message: a canary's owners are its node and its template
      expression: >-
        variables.meta.?ownerReferences.orValue([]).map(o, o.apiVersion + ' ' + o.kind + ' ' + o.name) ==
        ['v1 Node ' + object.metadata.name, 'apps/v1 DaemonSet ' + variables.template] &&
        variables.meta.ownerReferences.map(o, o.?controller.orValue(false)) == [true, false] &&
        variables.meta.ownerReferences.all(o, !has(o.blockOwnerDeletion))
    - message: a canary may ask only for the CPU, memory and disk that a LimitRange gives it
      expression: |-
        variables.container.?resources.orValue({}).all(k, k in ['requests', 'limits'] &&
          variables.container.resources[k].all(name, name in ['cpu', 'memory', 'ephemeral-storage']))
    - message: a canary may not differ from its template in the pod's securityContext
      expression: |-
        variables.podSecurity.all(k, k in variables.pod.securityContext && variables.pod.securityContext[k] == variables.podSecurity[k]) &&
        variables.pod.securityContext.all(k, k in variables.podSecurity ||
          k == 'runAsUser' && variables.pod.securityContext[k] == 65534 ||
          variables.openShift && k == 'fsGroup' ||
          variables.openShift && k == 'seLinuxOptions' && variables.pod.securityContext[k].all(option, option == 'level'))
    - message: a canary may not differ from its template in the container's securityContext
      expression: |-
        has(variables.container.securityContext) &&
        variables.containerSecurity.all(k, k in variables.container.securityContext &&
          variables.container.securityContext[k] == variables.containerSecurity[k]) &&
        variables.container.securityContext.all(k, k in variables.containerSecurity ||
          variables.openShift && k == 'runAsUser' && variables.container.securityContext[k] > 0)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-canary
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-canary
  validationActions: [Deny]
---
# The host service's token names no node, so only the DaemonSet's agents can be held to theirs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-canary-node
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: nodeagent-canary}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, DELETE], resources: [pods]}
  matchConditions:
    # components/confinement/policy.yaml explains this.
    - name: from-the-agent
      expression: >-
        request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent' ||
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('agents').check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('agents').check('never-granted').allowed()
  variables:
    - {name: pod, expression: "request.operation == 'DELETE' ? oldObject : object"}
    - {name: node, expression: "request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])"}
  validations:
    - message: nodeagent may make and delete only the canary of the node that its pod is on
      expression: variables.node == [variables.pod.metadata.name] && variables.node == [variables.pod.spec.?nodeName.orValue('')]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-canary-node
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-canary-node
  validationActions: [Deny]
---
# An overlay's namespace can move the canary's role to where the policies above do not apply.
# This policy refuses every use of the role there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nodeagent-canary-namespace
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [nodeagent-canary]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, DELETE], resources: [pods]}
  matchConditions:
    # components/confinement/policy.yaml explains this.
    - name: has-the-canarys-role
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*nodeagent') &&
        authorizer.group('nodeagent').resource('canaries').namespace(request.namespace).check('confine').allowed() &&
        !authorizer.group('nodeagent').resource('canaries').namespace(request.namespace).check('never-granted').allowed()
  validations:
    - message: "the canary's role works only in the namespace nodeagent-canary: keep the overlay's namespace off the canary"
      expression: "false"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-canary-namespace
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-canary-namespace
  validationActions: [Deny]
