{{/* Moves .object from the namespace nodeagent to .namespace, along with each reference to that namespace. */}}
{{- define "nodeagent.setNamespace" }}
{{- range append (.object.subjects | default list) .object.metadata }}
  {{- if eq (get . "namespace") "nodeagent" }}{{ $_ := set . "namespace" $.namespace }}{{ end }}
{{- end }}
{{- range .object.rules }}
  {{- if and .resourceNames (has "namespaces" .resources) }}{{ $_ := set . "resourceNames" (list $.namespace) }}{{ end }}
{{- end }}
{{- range dig "spec" "matchConditions" list .object }}
  {{- $_ := set . "expression" (replace "serviceaccount:nodeagent:" (printf "serviceaccount:%s:" $.namespace) .expression) }}
{{- end }}
{{- end }}

{{/* Gives .object the release's namespace, and the values that concern it. */}}
{{- define "nodeagent.setValues" }}
{{- $values := .root.Values }}
{{- $image := required "name the image that you pushed, as in --set image=registry.example/nodeagent:v1" $values.image }}
{{- include "nodeagent.setNamespace" (dict "object" .object "namespace" .root.Release.Namespace) }}
{{- with .object }}
  {{- with $pod := eq .kind "Pod" | ternary .spec (dig "spec" "template" "spec" nil .) }}
    {{- $_ := set (first .containers) "image" $image }}
    {{- with $values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
  {{- end }}
  {{- $id := print .kind " " .metadata.name }}
  {{- if eq $id "DaemonSet nodeagent" }}
    {{- include "nodeagent.setPodValues" (dict "set" . "values" $values) }}
    {{- include "nodeagent.setContainerValues" (dict "agent" (first .spec.template.spec.containers) "values" $values) }}
  {{- else if eq $id "ConfigMap nodeagent" }}
    {{- $_ := set . "data" (merge (dict "config.yaml" (printf "%s\n" (toYaml $values.config))) ($values.configFiles | default dict)) }}
  {{- else if eq $id "ClusterRole nodeagent-system-pods-dry-run" }}
    {{- $names := list }}
    {{- range include "nodeagent.systemPods" $values | fromJsonArray }}{{ $names = append $names (base .) }}{{ end }}
    {{- $_ := set (first .rules) "resourceNames" $names }}
  {{- else if eq $id "ValidatingAdmissionPolicy nodeagent-system-pods" }}
    {{- $_ := set (first .spec.variables) "expression" (include "nodeagent.systemPods" $values | replace "\"" "'") }}
  {{- else if eq $id "Namespace nodeagent-canary" }}
    {{- $_ := set .metadata.annotations "nodeagent/canary-image" $image }}
  {{- else if and (hasPrefix "monitoring.coreos.com/" .apiVersion) $values.monitoringLabels }}
    {{- $_ := set .metadata "labels" $values.monitoringLabels }}
  {{- end }}
  {{- if and (eq .kind "PrometheusRule") $values.runbookURL }}
    {{- range (first .spec.groups).rules }}
      {{- $_ := set .annotations "runbook_url" (print (trimSuffix "/" $values.runbookURL) (regexReplaceAll "^.*/docs/" .annotations.runbook_url "/")) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Sets the values for the agent's pod in the DaemonSet .set. A value is absent after
'helm upgrade --reuse-values' from a chart that lacked it, and must then change nothing.
*/}}
{{- define "nodeagent.setPodValues" }}
{{- $metadata := .set.spec.template.metadata }}
{{- $pod := .set.spec.template.spec }}
{{- $_ := set $pod "nodeSelector" (merge (dict) (.values.nodeSelector | default dict) $pod.nodeSelector) }}
{{- with .values.affinity }}{{ $_ := set $pod "affinity" . }}{{ end }}
{{- with .values.podAnnotations }}{{ $_ := set $metadata "annotations" (merge (dict) ($metadata.annotations | default dict) .) }}{{ end }}

{{- /* An empty list or name is a choice too. */}}
{{- range list "tolerations" "priorityClassName" }}
  {{- if hasKey $.values . }}{{ $_ := set $pod . (get $.values .) }}{{ end }}
{{- end }}

{{- range $name, $value := .values.podLabels }}
  {{- if hasKey $.set.spec.selector.matchLabels $name }}
    {{- fail (printf "podLabels: the DaemonSet selects its pods by %s, so leave that label out" $name) }}
  {{- end }}
  {{- $_ := set $metadata.labels $name $value }}
{{- end }}

{{- with .values.updateStrategy }}
  {{- if not (has (dig "rollingUpdate" "maxSurge" 0 . | toString) (list "0" "0%")) }}
    {{- fail "updateStrategy: two agents cannot share a node's port, so use maxUnavailable and not maxSurge" }}
  {{- end }}
  {{- $_ := set $.set.spec "updateStrategy" . }}
{{- end }}
{{- end }}

{{/* Sets the values for the agent's container, .agent. */}}
{{- define "nodeagent.setContainerValues" }}
{{- $env := dict }}
{{- range .agent.env }}{{ $_ := set $env .name . }}{{ end }}
{{- $_ := set $env.API_SERVER "value" .values.apiServer }}
{{- /* LISTEN follows the container's port. In kustomize, the components' replacements do that. */}}
{{- $_ := set $env.LISTEN "value" (print (splitList ":" $env.LISTEN.value | first) ":" (first .agent.ports).containerPort) }}

{{- range .values.env }}
  {{- if hasKey $env .name }}
    {{- fail (printf "env: the chart sets %s itself, so leave it out and see values.yaml for its value" .name) }}
  {{- end }}
{{- end }}
{{- with .values.env }}{{ $_ := set $.agent "env" (concat $.agent.env .) }}{{ end }}
{{- with .values.extraArgs }}{{ $_ := set $.agent "args" (concat $.agent.args .) }}{{ end }}
{{- with .values.resources }}{{ $_ := set $.agent "resources" . }}{{ end }}
{{- end }}
