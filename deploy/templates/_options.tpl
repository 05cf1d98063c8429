{{/* Prints a value as options.txt compares it. YAML reads a bare on or off as true or false. */}}
{{- define "nodeagent.setting" -}}
{{ get (dict "true" "on" "false" "off") (toString .) | default . | default "off" }}
{{- end }}

{{/* Prints the DaemonSets whose pods the config lets the agent delete, as a JSON list of NAMESPACE/NAME. */}}
{{- define "nodeagent.systemPods" }}
{{- $repair := get (.config | default dict) "repair" | default dict }}
{{- $names := list }}
{{- if has "replace-system-pod" ($repair.actions | default list) }}
  {{- range $repair.systemPods | default (list (dict "namespace" "kube-system" "daemonSet" "kube-proxy")) }}
    {{- $name := print .namespace "/" .daemonSet }}
    {{- if not (regexMatch "^[-a-z0-9]+/[-.a-z0-9]+$" $name) }}
      {{- fail (printf "config.repair.systemPods: %q is no DaemonSet: write each as {namespace: kube-system, daemonSet: kube-proxy}" $name) }}
    {{- end }}
    {{- $names = append $names $name }}
  {{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* Prints the components that the values choose in options.txt, as a JSON list. */}}
{{- define "nodeagent.components" }}
{{- $values := deepCopy .Values.AsMap }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}{{ $_ := set $values "confinement" false }}{{ end }}
{{- $_ := set $values "action" (include "nodeagent.systemPods" .Values | fromJsonArray | empty | ternary "none" "replace-system-pod") }}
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
        {{- fail (print (trimPrefix "action=" $choice) " " (slice $row 4 | join " ")) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- without $components "-" | toJson }}
{{- end }}
