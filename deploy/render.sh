#!/bin/sh
# Prints the manifests for one cluster. 'make help' explains the variables.
set -eu
: "${IMAGE:?name the image, as in IMAGE=registry.example/nodeagent:v1}"
cd "$(dirname "$0")"
with=${WITH:-}
case ${REPAIR:=off} in
  off) ;;
  on | dry-run) with="repair $with" ;;
  *) echo "REPAIR=$REPAIR: choose from off, dry-run, on" >&2 && exit 2 ;;
esac

# kustomize takes only relative paths, so the overlay goes beside a copy.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R base components "$work"
components=
for name in $with; do
  if [ ! -d "components/$name" ] || [ "$name$REPAIR" = repairoff ]; then
    echo "WITH=$name: choose from $(cd components && echo * | sed 's/repair *//'), and set repair with REPAIR" >&2 && exit 2
  fi
  components="${components}components/$name,"
done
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
END
${KUBECTL:-kubectl} kustomize "$work"
