# This DaemonSet runs no pod. An agent makes its canary from the template, and names the DaemonSet as an owner.
# policy.yaml admits that pod and no other, so change the two together.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeagent-canary
  namespace: nodeagent-canary
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeagent-canary
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeagent-canary
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        admission.datadoghq.com/enabled: "false"
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
        linkerd.io/inject: disabled
        consul.hashicorp.com/connect-inject: "false"
        # AKS with an HTTP proxy would add variables.
        kubernetes.azure.com/no-http-proxy-vars: "true"
        # Another SCC that is open to all, such as anyuid, might give the pod no uid.
        openshift.io/required-scc: restricted-v2
    spec:
      # No node has this label. The agent takes it out.
      nodeSelector:
        nodeagent/only-a-template: "true"
      serviceAccountName: nodeagent-canary
      automountServiceAccountToken: false
      priorityClassName: nodeagent-canary
      tolerations:
        - operator: Exists
      # For a test of paths the agent sets ClusterFirst, and adds two probes and the addresses of some peers.
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile:
          type: RuntimeDefault
      # These need no driver, and neither object need exist. The kubelet builds the first on an emptyDir on disk, and the
      # second on one in memory. A plain emptyDir would stop a 'kubectl drain' that lacks --delete-emptydir-data.
      volumes:
        - name: disk
          configMap: {name: kube-root-ca.crt, optional: true}
        - name: memory
          projected:
            sources:
              - secret: {name: nodeagent-canary-none, optional: true}
              - downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}
      containers:
        - name: canary
          image: nodeagent
          # The agent's own pod keeps the image on the node. The agent sets Always for a test of pulls.
          imagePullPolicy: Never
          args: [canary]
          volumeMounts:
            - {name: disk, mountPath: /canary/disk, readOnly: true}
            - {name: memory, mountPath: /canary/memory, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
