# Functions that turn make's variables into manifests, and ask no cluster. The script that reads this file sets $deploy.
kubectl=${KUBECTL:-kubectl}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

refuse() { echo "$1" >&2 && exit 2; }

# Usage: among WORD LIST
among() { case " $2 " in *" $1 "*) ;; *) return 1 ;; esac }

# Runs the program that NODEAGENT names, or else builds it with Go.
nodeagent() {
  if [ -n "${NODEAGENT:-}" ]; then
    command "$NODEAGENT" "$@"
  elif command -v go >/dev/null; then
    go run "$(cd "$deploy/.." && pwd)/cmd/nodeagent" "$@"
  else
    echo "cannot run 'nodeagent $*': install Go, or name the program, as in NODEAGENT=/usr/bin/nodeagent" >&2
    return 2
  fi
}

options() { grep '^[A-Z]' "$deploy/options.txt"; }

# Checks the variables against options.txt, and sets $components to those that they and $system_pods choose.
choose_components() {
  choices=${system_pods:+ACTION=replace-system-pod}
  for variable in $(options | sed '/^WITH=/d; /^ACTION=/d; s/=.*//' | uniq); do
    settings=$(options | sed -n "s/^$variable=\([^ ]*\).*/\1/p" | uniq)
    eval "setting=\${$variable:-$(echo "$settings" | head -n 1)}"
    echo "$settings" | grep -qxF -- "$setting" || refuse "$variable=$setting: choose from $(echo $settings | sed 's/ /, /g')"
    choices="$choices $variable=$setting"
  done
  echo "${RUNBOOK_URL:-}" | grep -qxE '(https?://[-A-Za-z0-9._~:/%@+]+)?' ||
    refuse "RUNBOOK_URL=$RUNBOOK_URL: give the address of the folder docs, with no query, as in https://git.example/nodeagent/docs"
  # WITH takes every component but those that only a variable chooses.
  reserved=$(options | awk '/^WITH=/ {delete names[substr($1, 6)]; next} {names[$3]} END {for (name in names) print name}')
  extras=$(ls "$deploy/components" | grep -vxF -- "$reserved" | xargs)
  for name in ${WITH:-}; do
    among "$name" "$extras" || refuse "WITH=$name: choose from $extras, and set the rest with the variables in 'make help'"
    choices="$choices WITH=$name"
  done

  components= applied=
  options >"$work/options"
  while read -r choice _ component needs message; do
    among "$choice" "$choices" && [ "$choice" != "$applied" ] || continue
    if is_met "$needs"; then
      applied=$choice
      [ "$component" = - ] || components="$components $component"
    elif [ -n "$message" ]; then
      refuse "${choice#ACTION=} $message"
    fi
  done <"$work/options"
  # WITH also takes a component of the user's own, which has no row.
  for name in ${WITH:-}; do
    among "$name" "$components" || components="$components $name"
  done
}

is_met() {
  case $1 in
    '') ;;
    !*) ! among "${1#!}" "$components" ;;
    *) among "$1" "$components" ;;
  esac
}

# Validates the config that the user has chosen, and prints it as the agent's ConfigMap. With none chosen it prints nothing.
# Call it only once, since the config may come from a pipe.
chosen_config() {
  base=$deploy/base/config.yaml
  empty='apiVersion:v1kind:ConfigMapmetadata:name:nodeagentnamespace:nodeagentdata:config.yaml:|{}'
  # A user who has edited the base's ConfigMap has chosen that config.
  if [ "$(grep -v '^ *#' "$base" | tr -d ' \r\n')" != "$empty" ]; then
    if [ -z "${CONFIG:-}" ]; then
      echo "$base has been edited, so it is the config. Restore it to keep the one in the cluster." >&2
      CONFIG=$base
    elif ! [ "$CONFIG" -ef "$base" ]; then
      refuse "CONFIG=$CONFIG and the edited $base are two configs: leave CONFIG out, or restore that file"
    fi
  fi
  [ -z "${CONFIG:-}" ] || nodeagent config validate --configmap -- "$CONFIG" || exit 2
}

# Usage: read_system_pods CONFIGMAP. Sets $system_pods to the DaemonSets whose pods that config lets the agent delete.
# The program is not run for a config that never names the action, so that an install needs it no more than it must.
read_system_pods() {
  case $1 in
    *replace-system-pod*) system_pods=$(printf '%s\n' "$1" | nodeagent config validate --system-pods -) ;;
    *) system_pods= ;;
  esac
}

# Prints the patches that put $system_pods into the components' lists.
system_pod_patches() {
  [ -z "${system_pods:-}" ] || cat <<END
  - target: {kind: ClusterRole, name: nodeagent-system-pods-dry-run}
    patch: |
      - {op: replace, path: /rules/0/resourceNames, value: [$(printf '%s\n' $system_pods | sed "s|.*/\(.*\)|'\1'|" | paste -s -d , -)]}
  - target: {kind: ValidatingAdmissionPolicy, name: nodeagent-system-pods}
    patch: |
      - {op: replace, path: /spec/variables/0/expression, value: "[$(printf "'%s'\n" $system_pods | paste -s -d , -)]"}
END
}

# Usage: render FOLDER COMPONENTS [PATCH [CONFIGMAP]]. Prints the objects of that folder and those components, with $IMAGE.
render() {
  # kustomize takes only relative paths, so the overlay goes beside a copy.
  overlay=$(mktemp -d "$work/overlay.XXXXXX")
  cp -R "$deploy/base" "$deploy/components" "$deploy/hooks" "$overlay"
  printf '%s\n' "${4:-}" >"$overlay/base/config.yaml"
  [ -z "${RUNBOOK_URL:-}" ] || sed "s|runbook_url: \"https://[^\"]*/docs/|runbook_url: \"${RUNBOOK_URL%/}/|" \
    "$deploy/components/monitoring/alerts.yaml" >"$overlay/components/monitoring/alerts.yaml"
  cat >"$overlay/kustomization.yaml" <<END
resources: [$1]
components: [$(for name in $2; do printf 'components/%s,' "$name"; done)]
patches:
  - target: {kind: DaemonSet|Job, name: nodeagent|nodeagent-canary|nodeagent-lift-taints}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: "${IMAGE:?name the image, as in IMAGE=registry.example/nodeagent:v1}"}
  - target: {kind: Namespace, name: nodeagent-canary}
    patch: |
      - {op: replace, path: /metadata/annotations/nodeagent~1canary-image, value: "$IMAGE"}
$(system_pod_patches)
  ${3:-}
END
  # Policies are printed before the rights that they confine. An old cluster's kubectl may not know sortOptions.
  [ "${CONFINEMENT:-}" = off ] || cat >>"$overlay/kustomization.yaml" <<END
sortOptions:
  order: legacy
  legacySortOptions:
    orderFirst: [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, Namespace]
    orderLast: [DaemonSet, Job]
END
  $kubectl kustomize "$overlay"
}

# Usage: render_agent CONFIGMAP. An empty one is left out.
render_agent() {
  render base "$components" "- patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: nodeagent, namespace: nodeagent}
      spec: {template: {spec: {containers: [{name: nodeagent, env: [{name: API_SERVER, value: '${API_SERVER:-}'}]}]}}}" "$1"
}
