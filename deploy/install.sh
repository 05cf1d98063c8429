#!/bin/sh
# Does the work of 'make manifests', 'make deploy' and 'make undeploy'. 'make help' explains the variables.
set -eu
deploy=$(dirname "$0")
. "$deploy/lib/render.sh"
. "$deploy/lib/cluster.sh"

case ${1:-} in
  manifests)
    choose_components
    config=$(chosen_config)
    read_system_pods "$config"
    choose_components
    render_agent "${config:-$(cat "$deploy/base/config.yaml")}"
    ;;

  deploy)
    # A mistake in a variable or in the config is reported before the cluster is asked anything.
    choose_components
    config=$(chosen_config)
    read_version
    if ! has_policies; then
      echo "Kubernetes 1.$minor is too old for confinement, so each agent's token can write to any node." >&2
      CONFINEMENT=off
    fi

    # The cluster's config stays unless the user has chosen another. The ConfigMap is left out altogether,
    # since applying it with no data would remove the keys that were last applied.
    configured=$($kubectl get --ignore-not-found --namespace nodeagent configmap nodeagent --output yaml)
    [ -n "$config$configured" ] || config=$(cat "$deploy/base/config.yaml")
    read_system_pods "${config:-$configured}"
    choose_components
    render_agent "$config" >"$work/agent.yaml"
    remove_other_components
    apply "$work/agent.yaml"
    ;;

  undeploy)
    uses_context || refuse "KUBECTL names a server or a cluster, which 'nodeagent cleanup' cannot follow: give --context or --kubeconfig"
    nodeagent version >/dev/null
    read_version
    delete --namespace nodeagent daemonset nodeagent
    delete --filename "$deploy/base/rbac.yaml"
    components=
    remove_other_components
    cleanup
    delete securitycontextconstraints nodeagent 2>/dev/null || true
    delete --filename "$deploy/host/credential.yaml"
    delete namespace nodeagent nodeagent-canary
    ;;

  *) refuse "usage: $0 manifests|deploy|undeploy" ;;
esac
