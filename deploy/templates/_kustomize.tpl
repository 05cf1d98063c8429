{{/*
Helm cannot run kustomize, so these templates do the part of it that base/, components/ and hooks/ use.
TestHelmAndMakeAgree fails if a component needs more.
*/}}

{{/* Applies the kustomization in the folder .dir to the list .build.objects. */}}
{{- define "nodeagent.kustomize" }}
{{- $kustomization := .files.Get (print .dir "/kustomization.yaml") | required (print .dir " has no kustomization.yaml") | fromYaml }}
{{- $objects := .build.objects | default list }}

{{- range $kustomization.resources }}
  {{- $path := clean (print $.dir "/" .) }}
  {{- if hasSuffix ".yaml" $path }}
    {{- range $.files.Get $path | splitList "\n---" }}{{ $objects = append $objects (fromYaml .) }}{{ end }}
  {{- else }}
    {{- $inner := dict }}
    {{- include "nodeagent.kustomize" (dict "files" $.files "dir" $path "build" $inner) }}
    {{- $objects = concat $objects $inner.objects }}
  {{- end }}
{{- end }}

{{- range $kustomization.configMapGenerator }}
  {{- $data := dict }}
  {{- range .files }}{{ $_ := set $data . ($.files.Get (print $.dir "/" .)) }}{{ end }}
  {{- $metadata := dict "name" .name "namespace" .namespace "labels" .options.labels }}
  {{- $objects = append $objects (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" $data) }}
{{- end }}
{{- $_ := set .build "objects" $objects }}

{{- range $kustomization.components }}
  {{- include "nodeagent.kustomize" (dict "files" $.files "dir" (clean (print $.dir "/" .)) "build" $.build) }}
{{- end }}

{{- /* A patch with a target is a JSON patch. Any other is a strategic merge, and names its object itself. */}}
{{- range $entry := $kustomization.patches }}
  {{- range $object := $.build.objects }}
    {{- if not $entry.target }}
      {{- $patch := fromYaml $entry.patch }}
      {{- if and (eq .kind $patch.kind) (eq .metadata.name $patch.metadata.name) }}
        {{- include "nodeagent.merge" (dict "object" . "patch" $patch) }}
      {{- end }}
    {{- else if and (eq .kind $entry.target.kind) (eq .metadata.name ($entry.target.name | default .metadata.name)) }}
      {{- range fromYamlArray $entry.patch }}{{ include "nodeagent.jsonPatch" (set . "object" $object) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Merges .patch into .object. The items of a list are matched by name. */}}
{{- define "nodeagent.merge" }}
{{- range $key, $new := .patch }}
  {{- $old := get $.object $key }}
  {{- if kindIs "map" $old }}
    {{- include "nodeagent.merge" (dict "object" $old "patch" $new) }}
  {{- else if kindIs "slice" $old }}
    {{- $byName := dict }}
    {{- range $old }}{{ $_ := set $byName .name . }}{{ end }}
    {{- range $new }}
      {{- if hasKey $byName .name }}
        {{- include "nodeagent.merge" (dict "object" (get $byName .name) "patch" .) }}
      {{- else }}
        {{- $_ := set $.object $key (append (get $.object $key) .) }}
      {{- end }}
    {{- end }}
  {{- else }}
    {{- $_ := set $.object $key $new }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Applies one operation (.op, .path, .value) to .object. The path ends in a field, or in "-" to add to a list. */}}
{{- define "nodeagent.jsonPatch" }}
{{- $path := trimSuffix "/-" .path | splitList "/" | rest }}
{{- $field := last $path }}
{{- $parent := .object }}
{{- range initial $path }}{{ $parent = index $parent (kindIs "slice" $parent | ternary (atoi .) .) }}{{ end }}
{{- if eq .op "remove" }}
  {{- $_ := unset $parent $field }}
{{- else if hasSuffix "/-" .path }}
  {{- $_ := set $parent $field (append (get $parent $field) .value) }}
{{- else }}
  {{- $_ := set $parent $field .value }}
{{- end }}
{{- end }}
