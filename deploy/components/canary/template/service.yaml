# A canary that tests for stale rules becomes this Service's endpoint, and its agent then calls it here.
apiVersion: v1
kind: Service
metadata:
  name: nodeagent-canary
  namespace: nodeagent-canary
spec:
  selector:
    nodeagent/endpoint: "true"
  # Only this node's canary may answer, whatever its probes say.
  internalTrafficPolicy: Local
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 20259}
