# The rights of the action replace-system-pod. Needs the confinement and repair components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [policy.yaml, rbac.yaml]
components: [../system-pods-dry-run]
