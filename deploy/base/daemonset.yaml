apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent
  namespace: nodeagent
  labels:
    app.kubernetes.io/name: nodeagent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeagent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeagent
    spec:
      serviceAccountName: nodeagent
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # The pod network and the cluster's DNS may be among the stuck pods.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      containers:
        - name: nodeagent
          image: nodeagent
          imagePullPolicy: IfNotPresent
          args:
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
                fieldRef: {fieldPath: spec.nodeName}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: API_SERVER
              value: ""
            - name: REPAIR
              value: "off"
            - name: LISTEN
              value: 127.0.0.1:20258
          # The probes and the PodMonitor go by this name. Change LISTEN with the number.
          ports:
            - {name: metrics, containerPort: 20258}
          securityContext:
            # systemd and the journal's files ask for uid 0, and for nothing more.
            runAsUser: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {memory: 128Mi}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            periodSeconds: 60
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/nodeagent, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: dbus, mountPath: /host/run/dbus, readOnly: true}
            - {name: systemd, mountPath: /host/run/systemd, readOnly: true}
            - {name: run-log, mountPath: /host/run/log, readOnly: true}
            - {name: var-log, mountPath: /host/var/log, readOnly: true}
            - {name: containerd-runc, mountPath: /host/run/containerd/runc, readOnly: true}
            - {name: runc, mountPath: /host/run/runc, readOnly: true}
            - {name: crun, mountPath: /host/run/crun, readOnly: true}
            - {name: state, mountPath: /host/var/lib/nodeagent}
      volumes:
        - name: config
          configMap: {name: nodeagent}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # These mount folders and not sockets, since the sockets in them are made anew when their servers restart.
        - name: dbus
          hostPath: {path: /run/dbus, type: DirectoryOrCreate}
        - name: systemd
          hostPath: {path: /run/systemd, type: DirectoryOrCreate}
        - name: run-log
          hostPath: {path: /run/log, type: DirectoryOrCreate}
        # The mount is not /var/log/journal, since creating that folder would make a volatile journal persistent.
        - name: var-log
          hostPath: {path: /var/log, type: Directory}
        - name: containerd-runc
          hostPath: {path: /run/containerd/runc, type: DirectoryOrCreate}
        - name: runc
          hostPath: {path: /run/runc, type: DirectoryOrCreate}
        - name: crun
          hostPath: {path: /run/crun, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/nodeagent, type: DirectoryOrCreate}
