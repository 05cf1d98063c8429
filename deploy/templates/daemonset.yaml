{{- $set := include "nodeagent.file" (dict "root" . "path" "base/daemonset.yaml") | fromYaml }}
{{- $pod := $set.spec.template.spec }}
{{- $agent := first $pod.containers }}
{{- $env := dict "API_SERVER" .Values.apiServer "REPAIR" (include "nodeagent.repair" .) }}

{{- $_ := set $agent "image" (required "name the image that you pushed, as in --set image=registry.example/nodeagent:v1" .Values.image) }}
{{- $_ := set $agent "args" (concat $agent.args .Values.extraArgs) }}
{{- $_ := set $pod "nodeSelector" (merge (dict) .Values.nodeSelector $pod.nodeSelector) }}
{{- with .Values.resources }}{{ $_ := set $agent "resources" . }}{{ end }}
{{- with .Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
{{- if .Values.openshift }}
{{- $_ := set $set.spec.template.metadata "annotations" (dict "openshift.io/required-scc" "nodeagent") }}
{{- $_ := set $agent.securityContext "seLinuxOptions" (dict "type" "spc_t") }}
{{- end }}
{{- if .Values.apparmor }}
{{- $_ := set $agent.securityContext "appArmorProfile" (dict "type" "Unconfined") }}
{{- end }}
{{- if .Values.rke2 }}
{{- $logs := "/var/lib/rancher/rke2/agent/logs" }}
{{- $_ := set $agent "volumeMounts" (append $agent.volumeMounts (dict "name" "rke2-logs" "mountPath" (print "/host" $logs) "readOnly" true)) }}
{{- $_ := set $pod "volumes" (append $pod.volumes (dict "name" "rke2-logs" "hostPath" (dict "path" $logs "type" "Directory"))) }}
{{- end }}
{{- if .Values.monitoring }}
{{- $_ := set $env "LISTEN" ":20258" }}
{{- $_ := set $agent "ports" (list (dict "name" "metrics" "containerPort" 20258)) }}
{{- end }}
{{- range $agent.env }}
{{- if hasKey $env .name }}{{ $_ := set . "value" (get $env .name) }}{{ end }}
{{- end }}
{{ toYaml $set }}
