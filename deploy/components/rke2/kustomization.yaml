# RKE2's kubelet logs to a file.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: nodeagent, namespace: nodeagent}
      spec:
        template:
          spec:
            containers:
              - name: nodeagent
                volumeMounts:
                  - {name: rke2-logs, mountPath: /host/var/lib/rancher/rke2/agent/logs, readOnly: true}
            volumes:
              - name: rke2-logs
                hostPath: {path: /var/lib/rancher/rke2/agent/logs, type: Directory}
