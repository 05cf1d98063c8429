{{/* A file of the kustomize base, moved to the release's namespace. */}}
{{- define "nodeagent.file" -}}
{{- $namespace := .root.Release.Namespace -}}
{{ .root.Files.Get .path | replace "namespace: nodeagent" (printf "namespace: %q" $namespace) | replace "serviceaccount:nodeagent:" (printf "serviceaccount:%s:" $namespace) }}
{{- end }}

{{/* YAML reads a bare on or off as true or false. */}}
{{- define "nodeagent.repair" -}}
{{ .Values.repair | toString | replace "true" "on" | replace "false" "off" }}
{{- end }}
