# The parts of the canary that the DaemonSet and the host service share. The role is not bound here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, account.yaml, rbac.yaml, daemonset.yaml, service.yaml, policy.yaml]
configurations: [images.yaml, names.yaml]
