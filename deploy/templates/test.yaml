{{- /* 'helm template' can look nothing up, so manifests that someone else applies get neither the test nor its rights. */}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $build := dict }}
{{- include "nodeagent.kustomize" (dict "files" .Files "dir" "selftest" "build" $build) }}
{{- if .Values.openshift }}{{ include "nodeagent.kustomize" (dict "files" .Files "dir" "components/openshift/namespace-uid" "build" $build) }}{{ end }}
{{- $hasPolicies := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}

{{- range $order, $object := $build.objects }}
  {{- include "nodeagent.setValues" (dict "root" $ "object" .) }}
  {{- /* The pod stays, for 'helm test --logs'. */}}
  {{- $deletes := eq .kind "Pod" | ternary "before-hook-creation" "before-hook-creation,hook-succeeded,hook-failed" }}
  {{- $_ := set .metadata "annotations" (merge (dict "helm.sh/hook" "test" "helm.sh/hook-weight" (toString $order)
    "helm.sh/hook-delete-policy" $deletes) (.metadata.annotations | default dict)) }}
  {{- if eq .kind "Pod" }}
    {{- $pod := .spec }}
    {{- $container := first $pod.containers }}
    {{- $_ := set $container "args" (append $container.args (print "--lease-namespace=" $.Release.Namespace)) }}
    {{- range $.Values.tolerations }}{{ if .key }}{{ $_ := set $pod "tolerations" (append $pod.tolerations .) }}{{ end }}{{ end }}
  {{- end }}
  {{- if or $hasPolicies (not (hasPrefix "ValidatingAdmissionPolicy" .kind)) }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
{{- end }}
