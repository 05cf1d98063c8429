# The right to read the DaemonSets of repair.systemPods, without the right to delete their pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml]
