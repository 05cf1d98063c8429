{{- /*
The agents lose the right to lift their taints at an uninstall, and at the upgrade that switches quarantine off.
The Job in hooks/ then lifts them, with rights that last only as long as it runs.
*/}}
{{- $event := "" }}
{{- if include "nodeagent.components" . | fromJsonArray | has "quarantine" }}
  {{- $event = "post-delete" }}
{{- else if .Release.IsUpgrade }}
  {{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "nodeagent-quarantine" }}{{ $event = "post-upgrade" }}{{ end }}
  {{- /* A slot that is still held means that the last Job failed. */}}
  {{- range (lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace "").items }}
    {{- if regexMatch "^quarantine-[0-9]+$" .metadata.name }}{{ $event = "post-upgrade" }}{{ end }}
  {{- end }}
{{- end }}

{{- $build := dict }}
{{- if $event }}{{ include "nodeagent.kustomize" (dict "files" .Files "dir" "hooks" "build" $build) }}{{ end }}
{{- if .Values.openshift }}{{ include "nodeagent.kustomize" (dict "files" .Files "dir" "components/openshift/namespace-uid" "build" $build) }}{{ end }}

{{- range $order, $object := $build.objects }}
  {{- include "nodeagent.setValues" (dict "root" $ "object" .) }}
  {{- $_ := set .metadata "annotations" (dict "helm.sh/hook" $event "helm.sh/hook-weight" (toString $order)
    "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed") }}
  {{- if eq .kind "Job" }}
    {{- $pod := .spec.template.spec }}
    {{- $container := first $pod.containers }}
    {{- $_ := set $container "args" (append $container.args (print "--lease-namespace=" $.Release.Namespace)) }}
    {{- range $.Values.tolerations }}{{ if .key }}{{ $_ := set $pod "tolerations" (append $pod.tolerations .) }}{{ end }}{{ end }}
  {{- end }}
---
{{ toYaml . }}
{{- end }}
