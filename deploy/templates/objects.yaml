{{ include "nodeagent.file" (dict "root" . "path" "base/rbac.yaml") }}
---
{{ include "nodeagent.file" (dict "root" . "path" "base/quota.yaml") }}
---
{{- $config := include "nodeagent.file" (dict "root" . "path" "base/config.yaml") | fromYaml }}
{{- $_ := set $config "data" (merge (dict "config.yaml" (printf "%s\n" (toYaml .Values.config))) .Values.configFiles) }}
{{ toYaml $config }}
{{- if ne (include "nodeagent.mode" .Values.repair) "off" }}
---
{{ include "nodeagent.file" (dict "root" . "path" "components/repair/rbac.yaml") }}
{{- end }}
{{- if include "nodeagent.confined" . }}
---
{{ include "nodeagent.file" (dict "root" . "path" "components/confinement/policy.yaml") }}
{{- end }}
{{- if .Values.openshift }}
---
{{ include "nodeagent.file" (dict "root" . "path" "components/openshift/scc.yaml") }}
{{- end }}
{{- if .Values.monitoring }}
{{- range list "podmonitor" "alerts" }}
{{- $object := include "nodeagent.file" (dict "root" $ "path" (printf "components/monitoring/%s.yaml" .)) | fromYaml }}
{{- with $.Values.monitoringLabels }}{{ $_ := set $object.metadata "labels" . }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeagent-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  dashboard.json: {{ .Files.Get "components/monitoring/dashboard.json" | toJson }}
{{- end }}
