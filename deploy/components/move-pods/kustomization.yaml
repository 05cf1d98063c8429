# Needs the confinement and quarantine components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [policy.yaml, rbac.yaml]
components: [../move-pods-dry-run]
