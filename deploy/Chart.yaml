# This folder is also the Helm chart. It has no manifests of its own:
# its templates build base/ and the components that options.txt chooses.
apiVersion: v2
name: nodeagent
description: Finds Kubernetes nodes that say Ready but cannot start pods
type: application
version: 0.4.0
