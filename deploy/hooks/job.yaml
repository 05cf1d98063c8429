apiVersion: batch/v1
kind: Job
metadata:
  name: nodeagent-lift-taints
  namespace: nodeagent
spec:
  # Where no node can run the Job, it fails well within Helm's five minutes, and Helm goes on to remove its rights.
  activeDeadlineSeconds: 120
  backoffLimit: 3
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeagent-lift-taints
        # A sidecar would keep the Job from ending.
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: nodeagent-lift-taints
      restartPolicy: Never
      nodeSelector:
        kubernetes.io/os: linux
      # If the pod tolerated every taint, the scheduler would favour a node in quarantine, which looks empty.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
      dnsPolicy: Default
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: cleanup
          image: nodeagent
          imagePullPolicy: IfNotPresent
          args: [cleanup, --only-quarantine]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
