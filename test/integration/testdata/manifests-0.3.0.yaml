# What the chart 0.3.0 renders with repair=on. Its 'make deploy' applies the same objects.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodeagent
  namespace: "nodeagent"
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent
  namespace: "nodeagent"
---
apiVersion: v1
data:
  config.yaml: |
    {}
kind: ConfigMap
metadata:
  name: nodeagent
  namespace: nodeagent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-repair
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["nodeagent"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: "nodeagent"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent-repair
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeagent-repair}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: "nodeagent"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-events
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeagent-repair
  namespace: "nodeagent"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-events}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: "nodeagent"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeagent-repair
  namespace: "nodeagent"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeagent-repair}
subjects:
  - {kind: ServiceAccount, name: nodeagent, namespace: "nodeagent"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/name: nodeagent
  name: nodeagent
  namespace: nodeagent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeagent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeagent
    spec:
      containers:
      - args:
        - run
        - --host-root=/host
        - --config=/etc/nodeagent/config.yaml
        - --api-server=$(API_SERVER)
        - --repair=$(REPAIR)
        - --lease-namespace=$(POD_NAMESPACE)
        - --listen=$(LISTEN)
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: API_SERVER
          value: ""
        - name: REPAIR
          value: "on"
        - name: LISTEN
          value: 127.0.0.1:20258
        image: old
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            host: 127.0.0.1
            path: /healthz
            port: metrics
          periodSeconds: 60
          timeoutSeconds: 10
        name: nodeagent
        ports:
        - containerPort: 20258
          name: metrics
        readinessProbe:
          httpGet:
            host: 127.0.0.1
            path: /readyz
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 5
        resources:
          limits:
            memory: 128Mi
          requests:
            cpu: 5m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          privileged: false
          readOnlyRootFilesystem: true
          runAsUser: 0
          seccompProfile:
            type: RuntimeDefault
        volumeMounts:
        - mountPath: /etc/nodeagent
          name: config
          readOnly: true
        - mountPath: /host/sys/fs/cgroup
          name: cgroups
          readOnly: true
        - mountPath: /host/run/dbus
          name: dbus
          readOnly: true
        - mountPath: /host/run/systemd
          name: systemd
          readOnly: true
        - mountPath: /host/run/log
          name: run-log
          readOnly: true
        - mountPath: /host/var/log
          name: var-log
          readOnly: true
        - mountPath: /host/run/containerd/runc
          name: containerd-runc
          readOnly: true
        - mountPath: /host/run/runc
          name: runc
          readOnly: true
        - mountPath: /host/run/crun
          name: crun
          readOnly: true
        - mountPath: /host/var/lib/nodeagent
          name: state
      dnsPolicy: Default
      enableServiceLinks: false
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-node-critical
      serviceAccountName: nodeagent
      terminationGracePeriodSeconds: 10
      tolerations:
      - operator: Exists
      volumes:
      - configMap:
          name: nodeagent
        name: config
      - hostPath:
          path: /sys/fs/cgroup
          type: Directory
        name: cgroups
      - hostPath:
          path: /run/dbus
          type: DirectoryOrCreate
        name: dbus
      - hostPath:
          path: /run/systemd
          type: DirectoryOrCreate
        name: systemd
      - hostPath:
          path: /run/log
          type: DirectoryOrCreate
        name: run-log
      - hostPath:
          path: /var/log
          type: Directory
        name: var-log
      - hostPath:
          path: /run/containerd/runc
          type: DirectoryOrCreate
        name: containerd-runc
      - hostPath:
          path: /run/runc
          type: DirectoryOrCreate
        name: runc
      - hostPath:
          path: /run/crun
          type: DirectoryOrCreate
        name: crun
      - hostPath:
          path: /var/lib/nodeagent
          type: DirectoryOrCreate
        name: state
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate

---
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
      expression: request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent'
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: ourAnnotations
      expression: >-
        ['nodeagent/rule-conditions', 'nodeagent/last-repair', 'nodeagent/findings',
        'nodeagent/last-canary', 'nodeagent/run-canary', 'nodeagent/quarantine']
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
        ['PodCgroupProblem', 'SystemdProblem', 'KubeletSyncProblem', 'PodVolumeProblem', 'PodTerminationProblem', 'SystemPodProblem']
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
      expression: request.userInfo.username == 'system:serviceaccount:nodeagent:nodeagent'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: aboutItsNode
      expression: >-
        request.namespace == 'default' && dyn(object).involvedObject.kind == 'Node' && variables.node == [dyn(object).involvedObject.name]
    - name: aboutAMove
      expression: >-
        dyn(object).involvedObject.kind == 'Pod' && dyn(object).?reason.orValue('') == 'PodMoved' &&
        dyn(object).source.?component.orValue('') == 'nodeagent' && variables.node == [dyn(object).source.?host.orValue('')]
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
  name: nodeagent-node
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nodeagent-own-name
  labels: {app.kubernetes.io/component: nodeagent-policy}
spec:
  policyName: nodeagent-own-name
  validationActions: [Deny]
