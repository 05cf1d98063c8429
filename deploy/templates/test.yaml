{{- /* 'helm template' can look nothing up, so manifests that someone else applies get neither the test nor its rights. */}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}
{{- $build := dict }}
{{- include "nodeagent.kustomize" (dict "files" .Files "dir" "selftest" "build" $build) }}
{{- if .Values.openshift }}{{ include "nodeagent.kustomize" (dict "files" .Files "dir" "components/openshift/namespace-uid" "build" $build) }}{{ end }}

{{- $rights := list }}
{{- range $build.objects }}
  {{- include "nodeagent.setValues" (dict "root" $ "object" .) }}
  {{- if eq .kind "Pod" }}
    {{- /* The pod stays, for its log. */}}
    {{- $_ := merge .metadata.annotations (dict "helm.sh/hook" "test" "helm.sh/hook-weight" "1" "helm.sh/hook-delete-policy" "before-hook-creation") }}
    {{- $pod := .spec }}
    {{- $container := first $pod.containers }}
    {{- $_ := set $container "args" (append $container.args (print "--lease-namespace=" $.Release.Namespace)) }}
    {{- range $.Values.tolerations }}{{ if .key }}{{ $_ := set $pod "tolerations" (append $pod.tolerations .) }}{{ end }}{{ end }}
---
{{ toYaml . }}
  {{- else if or (semverCompare ">=1.30.0-0" $.Capabilities.KubeVersion.Version) (not (hasPrefix "ValidatingAdmissionPolicy" .kind)) }}
    {{- $rights = append $rights . }}
  {{- end }}
{{- end }}

{{- /* 'helm test --logs' prints the log of a pod of each hook's name, whatever the hook's kind. So the rest is one hook, named as the pod. */}}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
---
{{ toYaml (dict "apiVersion" "v1" "kind" "List" "metadata" (dict "name" "nodeagent-selftest" "annotations" $hook) "items" $rights) }}
{{- end }}
