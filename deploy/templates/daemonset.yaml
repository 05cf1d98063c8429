{{- /*
'helm upgrade --reuse-values' keeps the last chart's defaults, so a value that came later is absent.
An absent value must leave the base's DaemonSet as it is.
*/}}
{{- $set := include "nodeagent.file" (dict "root" . "path" "base/daemonset.yaml") | fromYaml }}
{{- $metadata := $set.spec.template.metadata }}
{{- $pod := $set.spec.template.spec }}
{{- $agent := first $pod.containers }}
{{- $port := first $agent.ports }}

{{- $image := required "name the image that you pushed, as in --set image=registry.example/nodeagent:v1" .Values.image }}
{{- $_ := set $agent "image" $image }}

{{- $args := $agent.args }}
{{- if eq (include "nodeagent.canary" .) "on" }}{{ $args = append $args "--canary=on" }}{{ end }}
{{- $quarantine := include "nodeagent.mode" .Values.quarantine }}
{{- if ne $quarantine "off" }}
{{- $args = append $args "--quarantine=$(QUARANTINE)" }}
{{- $_ := set $agent "env" (append $agent.env (dict "name" "QUARANTINE" "value" $quarantine)) }}
{{- end }}
{{- if eq (include "nodeagent.mode" .Values.movePods) "on" }}{{ $args = append $args "--move-pods=on" }}{{ end }}
{{- $_ := set $agent "args" (concat $args .Values.extraArgs) }}

{{- $_ := set $pod "nodeSelector" (merge (dict) .Values.nodeSelector $pod.nodeSelector) }}
{{- with .Values.resources }}{{ $_ := set $agent "resources" . }}{{ end }}
{{- with .Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
{{- with .Values.affinity }}{{ $_ := set $pod "affinity" . }}{{ end }}
{{- with .Values.podAnnotations }}{{ $_ := set $metadata "annotations" (deepCopy .) }}{{ end }}

{{- /* An empty list or name is a choice too. */}}
{{- range list "tolerations" "priorityClassName" }}
{{- if hasKey $.Values . }}{{ $_ := set $pod . (get $.Values .) }}{{ end }}
{{- end }}

{{- range $name, $value := .Values.podLabels }}
{{- if hasKey $set.spec.selector.matchLabels $name }}
{{- fail (printf "podLabels: the DaemonSet selects its pods by %s, so leave that label out" $name) }}
{{- end }}
{{- $_ := set $metadata.labels $name $value }}
{{- end }}

{{- with .Values.updateStrategy }}
{{- if not (has (dig "rollingUpdate" "maxSurge" 0 . | toString) (list "0" "0%")) }}
{{- fail "updateStrategy: two agents cannot share a node's port, so use maxUnavailable and not maxSurge" }}
{{- end }}
{{- $_ := set $set.spec "updateStrategy" . }}
{{- end }}

{{- /* These follow the components of the same names, which say why. */}}
{{- if and .Values.openshift .Values.bottlerocket }}
{{- fail "openshift and bottlerocket need different SELinux types: choose one" }}
{{- end }}
{{- if .Values.openshift }}
{{- $_ := set $metadata "annotations" (merge (dict "openshift.io/required-scc" "nodeagent") ($metadata.annotations | default dict)) }}
{{- $_ := set $port "containerPort" 9758 }}
{{- end }}
{{- if .Values.bottlerocket }}
{{- $_ := set $agent.securityContext "seLinuxOptions" (dict "user" "system_u" "role" "system_r" "type" "super_t" "level" "s0") }}
{{- end }}
{{- if .Values.apparmor }}
{{- $_ := set $agent.securityContext "appArmorProfile" (dict "type" "Unconfined") }}
{{- end }}
{{- if .Values.rke2 }}
{{- $logs := "/var/lib/rancher/rke2/agent/logs" }}
{{- $mount := dict "name" "rke2-logs" "mountPath" (print "/host" $logs) "readOnly" true }}
{{- $volume := dict "name" "rke2-logs" "hostPath" (dict "path" $logs "type" "Directory") }}
{{- $_ := set $agent "volumeMounts" (append $agent.volumeMounts $mount) }}
{{- $_ := set $pod "volumes" (append $pod.volumes $volume) }}
{{- end }}

{{- $listen := printf ":%d" (int $port.containerPort) }}
{{- if not .Values.monitoring }}{{ $listen = print "127.0.0.1" $listen }}{{ end }}
{{- $env := dict "API_SERVER" .Values.apiServer "REPAIR" (include "nodeagent.mode" .Values.repair) "LISTEN" $listen }}
{{- range $own := $agent.env }}
{{- if hasKey $env .name }}{{ $_ := set . "value" (get $env .name) }}{{ end }}
{{- range $.Values.env }}
{{- if eq .name $own.name }}
{{- fail (printf "env: the chart sets %s itself, so leave it out and see values.yaml for its value" .name) }}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.env }}{{ $_ := set $agent "env" (concat $agent.env .) }}{{ end }}
{{ toYaml $set }}
