#!/bin/sh
# Applies the manifests to kubectl's current cluster. Like the chart, it leaves confinement and the canary out
# before Kubernetes 1.30, which has no admission policies and no node's name in a pod's token.
set -eu
kubectl=${KUBECTL:-kubectl}
here=$(dirname "$0")

# A mistake in a variable or in the config is told before the cluster is asked anything.
mistake=$("$here/render.sh" --check 2>&1) || { echo "$mistake" >&2 && exit 2; }
# The config is read once, since it may come from a pipe.
config=$("$here/config.sh") || exit 2

version=$($kubectl get --raw /version)
minor=$(echo "$version" | sed -n 's/.*"gitVersion": *"v1\.\([0-9][0-9]*\).*/\1/p')
if [ -z "$minor" ]; then
  echo "cannot tell the cluster's version, and so whether it can confine the agent: see 'kubectl version'" >&2
  exit 2
fi
if [ "$minor" -lt 30 ]; then
  echo "Kubernetes 1.$minor is too old for confinement, so each agent's token can write to any node." >&2
  export CONFINEMENT=off
fi

# The cluster's config stays unless the user has chosen another. The ConfigMap is left out altogether,
# since applying it with no data would remove the keys that were last applied.
configured=$($kubectl get --ignore-not-found --namespace nodeagent configmap nodeagent --output name)
[ -n "$config$configured" ] || config=$(cat "$here/base/config.yaml")
manifests=$(printf '%s\n' "$config" | "$here/render.sh" --configmap)

# 'kubectl apply' removes nothing, and a right must go before any policy that confines it.
off=
[ "${MOVE_PODS:-},${QUARANTINE:-}" = on,on ] || off="$off move-pods"
[ "${QUARANTINE:-}" = on ] || off="$off quarantine"
[ "${QUARANTINE:-off}" != off ] || off="$off quarantine-dry-run"
[ "${CANARY:-}" != off ] && [ "${CONFINEMENT:-}" != off ] || off="$off canary"
[ "${REPAIR:-off}" != off ] || off="$off repair"
"$here/switch-off.sh" $off

if [ "${CONFINEMENT:-}" != off ]; then
  printf '%s\n' "$manifests" | "$here/apply-policies.sh"
elif [ "$minor" -ge 30 ]; then
  $kubectl delete --ignore-not-found validatingadmissionpolicybindings,validatingadmissionpolicies nodeagent-node nodeagent-own-name
fi
printf '%s\n' "$manifests" | $kubectl apply --filename -
