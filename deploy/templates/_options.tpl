{{/* Prints a value as options.txt compares it. YAML reads a bare on or off as true or false. */}}
{{- define "nodeagent.setting" -}}
{{ get (dict "true" "on" "false" "off") (toString .) | default . | default "off" }}
{{- end }}

{{/* Prints the components that the values choose in options.txt, as a JSON list. */}}
{{- define "nodeagent.components" }}
{{- $values := deepCopy .Values.AsMap }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}{{ $_ := set $values "confinement" false }}{{ end }}
{{- $components := list }}
{{- $applied := "" }}
{{- range $line := .Files.Lines "options.txt" }}
  {{- $row := trim $line | splitList " " | compact }}
  {{- if and $row (not (hasPrefix "#" $line)) (ne (index $row 1) "-") }}
    {{- $choice := index $row 1 }}
    {{- $name := splitList "=" $choice | first }}
    {{- $setting := splitList "=" $choice | last }}
    {{- /* A value is absent after 'helm upgrade --reuse-values' from a chart that lacked it. */}}
    {{- if not (or (hasKey $values $name) (hasPrefix "WITH=" $line)) }}{{ $_ := set $values $name $setting }}{{ end }}
    {{- if and (ne $choice $applied) (eq (include "nodeagent.setting" (get $values $name)) (include "nodeagent.setting" $setting)) }}
      {{- $needs := slice $row 3 | first | default "" }}
      {{- if or (not $needs) (ne (has (trimPrefix "!" $needs) $components) (hasPrefix "!" $needs)) }}
        {{- $applied = $choice }}
        {{- $components = append $components (index $row 2) }}
      {{- else if slice $row 4 }}
        {{- fail (print $choice " " (slice $row 4 | join " ")) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- without $components "-" | toJson }}
{{- end }}
