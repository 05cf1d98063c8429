# What 'helm test' runs: 'nodeagent selftest' in a pod. Helm makes these objects in this order, and afterwards removes all but the pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [policy.yaml, rbac.yaml, pod.yaml]
