#!/bin/sh
# Prints the manifests for one cluster. 'make help' explains the variables.
# With --check it only checks them. With --configmap it takes the ConfigMap, or none, from the standard input.
set -eu
: "${IMAGE:?name the image, as in IMAGE=registry.example/nodeagent:v1}"
here=$(dirname "$0")
refuse() { echo "$1" >&2 && exit 2; }
asked() { echo " ${WITH:-} " | grep -qw "$1"; }

# The components that these variables choose go before those of WITH.
actions= needs_policy= patches=
case ${REPAIR:=off} in
  off) ;;
  on | dry-run) actions=repair ;;
  *) refuse "REPAIR=$REPAIR: choose from off, dry-run, on" ;;
esac
case ${CANARY:=auto} in
  off) ;;
  auto) [ "${CONFINEMENT:-}" = off ] || actions="$actions canary" ;;
  on) actions="$actions canary" needs_policy="CANARY=on lets the agent create pods" ;;
  *) refuse "CANARY=$CANARY: choose from auto, off, on" ;;
esac
case ${CANARY_PULL_POLICY:=Never} in
  Never | IfNotPresent) ;;
  *) refuse "CANARY_PULL_POLICY=$CANARY_PULL_POLICY: choose from Never, IfNotPresent" ;;
esac
case ${QUARANTINE:=off} in
  off) ;;
  dry-run) actions="$actions quarantine-dry-run" ;;
  on) actions="$actions quarantine" needs_policy="QUARANTINE=on lets the agent change nodes" ;;
  *) refuse "QUARANTINE=$QUARANTINE: choose from off, dry-run, on" ;;
esac
case ${MOVE_PODS:=off},$QUARANTINE in
  off,*) ;;
  on,on) actions="$actions move-pods" ;;
  # A dry run deletes nothing, so it gets the flag without the right.
  on,dry-run) patches='- target: {kind: DaemonSet, name: nodeagent}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --move-pods=on}' ;;
  on,off) refuse "MOVE_PODS=on needs QUARANTINE: with no taint, the pods would come back to the same node" ;;
  *) refuse "MOVE_PODS=$MOVE_PODS: choose from off, on" ;;
esac
case ${CONFINEMENT:=on} in
  on) actions="confinement $actions" ;;
  off) [ -z "$needs_policy" ] ||
    refuse "$needs_policy, which only a policy makes safe: that needs Kubernetes 1.30 or later, and no CONFINEMENT=off" ;;
  *) refuse "CONFINEMENT=$CONFINEMENT: choose from on, off" ;;
esac
if asked confinement && [ "$CONFINEMENT" = off ]; then
  refuse "WITH=confinement needs Kubernetes 1.30 or later, and no CONFINEMENT=off: leave it out"
fi
if asked openshift && asked bottlerocket; then
  refuse "WITH=openshift and WITH=bottlerocket need different SELinux types: choose one"
fi

components=
extras=$(cd "$here/components" && printf '%s\n' * | grep -vxE 'repair|canary|quarantine.*|move-pods' | xargs)
for name in $actions ${WITH:-}; do
  case " $actions $extras " in
    *" $name "*) ;;
    *) refuse "WITH=$name: choose from $extras, and set the rest with REPAIR, CANARY, QUARANTINE and MOVE_PODS" ;;
  esac
  # kustomize refuses a component that is named twice.
  case $components in
    *"/$name,"*) ;;
    *) components="${components}components/$name," ;;
  esac
done
case ${1:-} in
  --check) exit 0 ;;
  --configmap) config=$(cat) ;;
  *)
    config=$("$here/config.sh")
    [ -n "$config" ] || config=$(cat "$here/base/config.yaml")
    ;;
esac

# kustomize takes only relative paths, so the overlay goes beside a copy.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$here/base" "$here/components" "$work"
printf '%s\n' "$config" >"$work/base/config.yaml"
cat >"$work/kustomization.yaml" <<END
resources: [base]
components: [$components]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: nodeagent, namespace: nodeagent}
      spec:
        template:
          spec:
            containers:
              - name: nodeagent
                image: "$IMAGE"
                env:
                  - {name: API_SERVER, value: "${API_SERVER:-}"}
                  - {name: REPAIR, value: "$REPAIR"}
  - target: {kind: DaemonSet, name: nodeagent-canary}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: "$IMAGE"}
      - {op: replace, path: /spec/template/spec/containers/0/imagePullPolicy, value: $CANARY_PULL_POLICY}
  - target: {kind: Namespace, name: nodeagent-canary}
    patch: |
      - {op: replace, path: /metadata/annotations/nodeagent~1canary-image, value: "$IMAGE"}
  $patches
END
# Policies go before the rights that they confine.
[ "$CONFINEMENT" = off ] || cat >>"$work/kustomization.yaml" <<END
sortOptions:
  order: legacy
  legacySortOptions:
    orderFirst: [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, Namespace]
    orderLast: [DaemonSet]
END
${KUBECTL:-kubectl} kustomize "$work"
