# This folder is also the Helm chart. Its templates read base/ and components/,
# so that Helm and kustomize install the same objects.
apiVersion: v2
name: nodeagent
description: Finds Kubernetes nodes that say Ready but cannot start pods
type: application
version: 0.4.0
