#!/bin/sh
# Lets the credential from credential.sh run the canary. With an image, it installs the canary's
# template and policy too. Without one, it uses those of a DaemonSet that has the canary on.
set -eu
kubectl=${KUBECTL:-kubectl}
here=$(dirname "$0")
image=${1:-}
refuse() { echo "$1" >&2 && exit 2; }

if ! policy=$($kubectl get --ignore-not-found validatingadmissionpolicybinding nodeagent-canary --output name); then
  refuse "the canary lets the service create pods, which only a policy makes safe: that needs Kubernetes 1.30 or later"
fi
daemonset=$($kubectl get --ignore-not-found --namespace nodeagent daemonset nodeagent --output name)

if [ -z "$image" ] && [ -z "$policy" ]; then
  refuse "the cluster has no canary: install the DaemonSet with it on, or name an image, as in registry.example/nodeagent:v1"
elif [ -n "$image" ] && [ -n "$daemonset" ]; then
  refuse "the DaemonSet's install owns the canary: switch it on there, and run this with no image"
elif [ -n "$image" ]; then
  # kustomize takes only relative paths, so the overlay goes beside a copy.
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cp -R "$here/../components/canary/template" "$work"
  # OpenShift's SCC picks the uid itself.
  uid=
  if $kubectl get securitycontextconstraints restricted-v2 >/dev/null 2>&1; then
    uid='- {op: remove, path: /spec/template/spec/securityContext/runAsUser}'
  fi
  # No pod of the agent's keeps the image on the node, so the canary may have to pull it.
  cat >"$work/kustomization.yaml" <<END
resources: [template]
patches:
  - target: {kind: DaemonSet}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: "$image"}
      - {op: replace, path: /spec/template/spec/containers/0/imagePullPolicy, value: IfNotPresent}
      $uid
  - target: {kind: Namespace}
    patch: |
      - {op: replace, path: /metadata/annotations/nodeagent~1canary-image, value: "$image"}
END
  $kubectl kustomize "$work" >"$work/manifests"
  "$here/../apply-policies.sh" <"$work/manifests"
  $kubectl apply --filename "$work/manifests"
fi
$kubectl apply --filename "$here/canary.yaml"
