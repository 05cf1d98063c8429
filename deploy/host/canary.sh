#!/bin/sh
# Lets the credential from credential.sh run the canary. With an image, it installs the canary's
# template and policy too. Without one, it uses those of a DaemonSet that has the canary on.
set -eu
deploy=$(dirname "$0")/..
. "$deploy/lib/render.sh"
. "$deploy/lib/cluster.sh"
IMAGE=${1:-}

if ! policy=$($kubectl get --ignore-not-found validatingadmissionpolicybinding nodeagent-canary --output name); then
  refuse "the canary lets the service create pods, which only a policy makes safe: that needs Kubernetes 1.30 or later"
fi
daemonset=$($kubectl get --ignore-not-found --namespace nodeagent daemonset nodeagent --output name)

if [ -z "$IMAGE" ] && [ -z "$policy" ]; then
  refuse "the cluster has no canary: install the DaemonSet with it on, or name an image, as in registry.example/nodeagent:v1"
elif [ -n "$IMAGE" ] && [ -n "$daemonset" ]; then
  refuse "the DaemonSet's install owns the canary: switch it on there, and run this with no image"
elif [ -n "$IMAGE" ]; then
  # No pod of the agent's keeps the image on the node, so the canary may have to pull it.
  render components/canary/template "canary-pull $(uid_component)" >"$work/canary.yaml"
  apply "$work/canary.yaml"
fi
$kubectl apply --filename "$deploy/host/canary.yaml"
