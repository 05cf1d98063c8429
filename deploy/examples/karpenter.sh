#!/bin/sh
# Makes Karpenter replace a node that has had one of three conditions for an hour, or for as many minutes as the argument says.
# Run it now and then, as an account that may list and delete nodes.
#
# It acts on a condition alone, and cannot see whether the finding was tested: pods or log text alone can set one,
# above all with the canary off. KubeletSyncProblem may also mean that only some pods fail, as with one damaged image
# or stuck pulls. Remove it below if a new machine is too much for those.
#
# Karpenter's own node repair cannot do this: it knows only the conditions that its cloud provider compiles in.
# But deleting a node of Karpenter's makes it drain the node, within disruption budgets of pods, and end the machine.
# Source: kubernetes-sigs/karpenter, pkg/controllers/node: health/controller.go and termination/controller.go.
set -eu
kubectl=${KUBECTL:-kubectl}
minutes=${1:-60}
case $minutes in
  *[!0-9]* | 0*) echo "$minutes: give a number of minutes, from 1" >&2 && exit 2 ;;
esac
cutoff=$(date -u -d "@$(($(date +%s) - minutes * 60))" +%Y-%m-%dT%H:%M:%SZ)

# The conditions that can stop new pods, and never Unknown. The template prints a line for each sick node, with a + if it has been sick long enough.
sick=$($kubectl get nodes --selector karpenter.sh/nodepool --output 'go-template={{range .items}}
  {{- $sick := false}}{{$due := false}}
  {{- range .status.conditions}}
    {{- if and (eq .status "True") (eq .type "SystemdProblem" "PodCgroupProblem" "KubeletSyncProblem")}}
      {{- $sick = true}}{{if lt .lastTransitionTime "'"$cutoff"'"}}{{$due = true}}{{end}}
    {{- end}}
  {{- end}}
  {{- if $sick}}{{.metadata.name}}{{if $due}}+{{end}}{{"\n"}}{{end}}
{{- end}}')

set -- $sick
if [ $# -gt 1 ]; then
  echo "$# nodes are sick, and new machines may share the fault, so none is replaced: see 'nodeagent status'" >&2
  exit 1
fi
case ${1:-} in
  *+) $kubectl delete node "${1%+}" --wait=false ;;
esac
