# All of the canary that the DaemonSet and the host service share. It grants nothing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, account.yaml, daemonset.yaml, policy.yaml]
configurations: [images.yaml, names.yaml]
