#!/bin/sh
# Makes Karpenter replace a node that the agent has handed over. That needs quarantine and the canary: see docs/healing.md.
# Run it now and then, as an account that may list and delete nodes. The argument is for how many minutes the condition must have been True.
#
# Karpenter's own node repair cannot do this: it knows only the conditions that its cloud provider compiles in.
# But deleting a node of Karpenter's makes it drain the node, within disruption budgets of pods, and end the machine.
# Source: kubernetes-sigs/karpenter, pkg/controllers/node: health/controller.go and termination/controller.go.
set -eu
kubectl=${KUBECTL:-kubectl}
minutes=${1:-1}
case $minutes in
  *[!0-9]* | 0*) echo "$minutes: give a number of minutes, from 1" >&2 && exit 2 ;;
esac
cutoff=$(date -u -d "@$(($(date +%s) - minutes * 60))" +%Y-%m-%dT%H:%M:%SZ)

# The template prints a line for each such node, with a + if it has waited long enough and is not being deleted already.
sick=$($kubectl get nodes --selector karpenter.sh/nodepool --output 'go-template={{range $node := .items}}
  {{- range .status.conditions}}
    {{- if and (eq .type "RemediationNeeded") (eq .status "True")}}
      {{- $node.metadata.name}}{{if and (lt .lastTransitionTime "'"$cutoff"'") (not $node.metadata.deletionTimestamp)}}+{{end}}{{"\n"}}
    {{- end}}
  {{- end}}
{{- end}}')

set -- $sick
if [ $# -gt 1 ]; then
  echo "$# nodes are handed over, and new machines may share the fault, so none is replaced: see 'nodeagent status'" >&2
  exit 1
fi
case ${1:-} in
  *+) $kubectl delete node "${1%+}" --wait=false ;;
esac
