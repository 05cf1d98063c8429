apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodeagent
  namespace: nodeagent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeagent
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, replacement: nodeagent, targetLabel: job}
