# Functions that change kubectl's current cluster, so that no right is ever there without its policy. They need render.sh.

delete() { $kubectl delete --ignore-not-found "$@"; }

read_version() {
  version=$($kubectl get --raw /version)
  minor=$(echo "$version" | sed -n 's/.*"gitVersion": *"v1\.\([0-9][0-9]*\).*/\1/p')
  [ -n "$minor" ] || refuse "cannot tell the cluster's version, and so whether it can confine the agent: see 'kubectl version'"
}

# Before 1.30, Kubernetes has no admission policies, and a pod's token names no node.
has_policies() { [ "$minor" -ge 30 ]; }

# Prints the component that an unprivileged pod needs, if the cluster is OpenShift.
uid_component() { ! $kubectl get securitycontextconstraints restricted-v2 >/dev/null 2>&1 || echo openshift/namespace-uid; }

# Usage: apply FILE. The policies go first, and get time to take effect.
apply() {
  if grep -q '^kind: ValidatingAdmissionPolicy$' "$1"; then
    policies=$($kubectl apply --selector app.kubernetes.io/component=nodeagent-policy --filename - <"$1")
    # An API server compiles new policies once a second, and does not report when it has.
    # Source: kubernetes/apiserver, pkg/admission/plugin/policy/generic/policy_source.go.
    if echo "$policies" | grep -v ' unchanged$'; then sleep 2; fi
  fi
  $kubectl apply --filename - <"$1"
}

# 'kubectl config view' ignores these flags, so with one of them its context may be another cluster's.
uses_context() { case " $kubectl" in *' --server'* | *' -s'* | *' --cluster'*) return 1 ;; esac }

# Runs 'nodeagent cleanup' with kubectl's context, which $KUBECTL may name in a flag. In a pod there is none.
cleanup() {
  $kubectl config view --minify --flatten >"$work/kubeconfig" 2>/dev/null || true
  nodeagent cleanup --kubeconfig "$work/kubeconfig" "$@"
}

# Runs 'nodeagent cleanup --only-quarantine' in the cluster, from $IMAGE.
cleanup_in_job() {
  echo "Lifting the taints with a Job, since nodeagent cannot run here, or KUBECTL names no context." >&2
  render hooks "$(uid_component)" >"$work/job.yaml"
  apply "$work/job.yaml"
  # A Job has no condition until it succeeds or fails.
  ending=$($kubectl wait --namespace nodeagent job/nodeagent-lift-taints --timeout 3m \
    --for 'jsonpath={.status.conditions}' --output 'jsonpath={.status.conditions[*].type}') || true
  delete_job
  among Complete "$ending" || among SuccessCriteriaMet "$ending" ||
    refuse "the Job did not lift the taints, and the agents no longer can: run this again with Go, or with NODEAGENT=PATH"
}

delete_job() {
  delete --filename "$deploy/hooks/rbac.yaml"
  delete --kustomize "$deploy/hooks"
}

# Usage: delete_files NAME COMPONENTS. Deletes the objects in those components' files of that name.
delete_files() {
  for name in $2; do
    find "$deploy/components/$name" -name "$1" -exec sh -c 'cat "$1" && echo ---' sh {} \;
  done >"$work/delete.yaml"
  [ ! -s "$work/delete.yaml" ] || delete --filename "$work/delete.yaml"
}

# Removes the rights (rbac.yaml) and policies (policy.yaml) of each component in options.txt that $components does not use,
# since 'kubectl apply' removes nothing. The policies go last, so a run that fails is safe, and the next run knows by them what is left.
remove_other_components() {
  # A component may build on another, as quarantine does on quarantine-dry-run.
  used=$(for name in $components; do
    echo "$name" && sed -n '/^components:/s/[][,/]/ /gp' "$deploy/components/$name/kustomization.yaml"
  done | xargs)
  unused=$(for name in $(options | awk '$3 != "-" {print $3}' | sort -u); do among "$name" "$used" || echo "$name"; done | xargs)
  kinds=clusterroles,priorityclasses
  ! has_policies || kinds=$kinds,validatingadmissionpolicies
  installed=$($kubectl get $kinds --output 'jsonpath={.items[*].metadata.name}')

  # The program is built before the agents lose the right to lift their taints.
  lift_taints=true
  if among quarantine "$unused" && among nodeagent-quarantine "$installed"; then
    lift_taints=cleanup_in_job
    if uses_context && nodeagent version >/dev/null 2>&1; then lift_taints="cleanup --only-quarantine"; fi
  fi

  delete_files rbac.yaml "$unused"
  ! among nodeagent-lift-taints "$installed" || delete_job # A run that was interrupted left it.
  $lift_taints
  if among canary "$unused" && among nodeagent-canary "$installed"; then
    # A canary on a dead node would keep its namespace for ever, and it has nothing to lose.
    delete --namespace nodeagent-canary pods --all --force --grace-period 0 2>/dev/null
    delete --namespace nodeagent leases --selector nodeagent/witness-slot >/dev/null
    delete --wait=false --kustomize "$deploy/components/canary/template"
  fi
  ! has_policies || delete_files policy.yaml "$unused"
}
