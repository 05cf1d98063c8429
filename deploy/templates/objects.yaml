{{- $build := dict }}
{{- include "nodeagent.kustomize" (dict "files" .Files "dir" "base" "build" $build) }}
{{- range include "nodeagent.components" . | fromJsonArray }}
  {{- include "nodeagent.kustomize" (dict "files" $.Files "dir" (print "components/" .) "build" $build) }}
{{- end }}

{{- $policies := list }}
{{- range $build.objects }}
  {{- include "nodeagent.setValues" (dict "root" $ "object" .) }}
  {{- if hasPrefix "ValidatingAdmissionPolicy" .kind }}{{ $policies = append $policies . }}{{ end }}
{{- end }}

{{- $bindings := list }}
{{- range $build.objects }}
  {{- if and $policies (hasSuffix "RoleBinding" .kind) }}
    {{- $bindings = append $bindings . }}
  {{- else if and (eq .kind "Namespace") (eq .metadata.name "nodeagent") }}
    {{- /* Helm needs the release's namespace before it installs anything, so the user makes that. */}}
  {{- else if not (has . $policies) }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}

{{- /*
Helm sorts by kind, and both makes and deletes the kinds that it does not know last, policies among them.
A List keeps its order, so each role is bound after its policy is made, and is deleted before its policy is.
Source: helm/helm, pkg/release/v1/util/kind_sorter.go.
*/}}
{{- if $policies }}
---
{{ toYaml (dict "apiVersion" "v1" "kind" "List" "items" (concat $policies $bindings)) }}
{{- end }}
