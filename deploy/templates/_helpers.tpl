{{/* A file of the kustomize base, moved to the release's namespace. The canary's namespace keeps its name. */}}
{{- define "nodeagent.file" -}}
{{- $namespace := .root.Release.Namespace -}}
{{- $text := regexReplaceAll "namespace: nodeagent([^-])" (.root.Files.Get .path) (printf "namespace: %q${1}" $namespace) -}}
{{- $text = replace "[namespaces]\n    resourceNames: [nodeagent]" (printf "[namespaces]\n    resourceNames: [%q]" $namespace) $text -}}
{{ replace "serviceaccount:nodeagent:" (printf "serviceaccount:%s:" $namespace) $text }}
{{- end }}

{{/* YAML reads a bare on or off as true or false. */}}
{{- define "nodeagent.mode" -}}
{{ . | default "off" | toString | replace "true" "on" }}
{{- end }}

{{/* Not empty if the policies are installed. */}}
{{- define "nodeagent.confined" -}}
{{ if and .Values.confinement (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{/* on or off. With auto, the canary is on wherever a policy can hold it. */}}
{{- define "nodeagent.canary" -}}
{{- if eq (dig "canary" "auto" .Values.AsMap | toString) "auto" -}}
{{ include "nodeagent.mode" (include "nodeagent.confined" .) }}
{{- else -}}
{{ include "nodeagent.mode" .Values.canary }}
{{- end }}
{{- end }}

{{/* The objects of a file that has several, as a JSON list. */}}
{{- define "nodeagent.objects" -}}
{{- $objects := list }}
{{- range splitList "\n---\n" (include "nodeagent.file" .) }}{{ $objects = append $objects (fromYaml .) }}{{ end }}
{{- toJson $objects }}
{{- end }}
