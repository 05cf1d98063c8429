{{- $canary := include "nodeagent.canary" . }}
{{- $quarantine := include "nodeagent.mode" .Values.quarantine }}
{{- $movePods := include "nodeagent.mode" .Values.movePods }}
{{- if and (eq $movePods "on") (eq $quarantine "off") }}
{{- fail "movePods=on needs quarantine: with no taint, the pods would come back to the same node" }}
{{- end }}

{{- $files := list }}
{{- $needsPolicy := "" }}
{{- if eq $canary "on" }}
{{- $files = concat $files (list "canary/template/namespace" "canary/template/account" "canary/template/daemonset") }}
{{- $files = concat $files (list "canary/template/policy" "canary/rbac") }}
{{- $needsPolicy = "canary=on lets the agent create pods" }}
{{- end }}
{{- if ne $quarantine "off" }}{{ $files = append $files "quarantine-dry-run/rbac" }}{{ end }}
{{- if eq $quarantine "on" }}
{{- $files = concat $files (list "quarantine/policy" "quarantine/rbac") }}
{{- $needsPolicy = "quarantine=on lets the agent change nodes" }}
{{- if eq $movePods "on" }}{{ $files = concat $files (list "move-pods/policy" "move-pods/rbac") }}{{ end }}
{{- end }}
{{- if and $needsPolicy (not (include "nodeagent.confined" .)) }}
{{- fail (print $needsPolicy ", which only a policy makes safe: that needs Kubernetes 1.30 or later, and confinement=true") }}
{{- end }}

{{- $policies := list }}
{{- $bindings := list }}
{{- range $file := $files }}
{{- range include "nodeagent.objects" (dict "root" $ "path" (printf "components/%s.yaml" $file)) | fromJsonArray }}
{{- if eq .kind "Namespace" }}
{{- $_ := set .metadata.annotations "nodeagent/canary-image" $.Values.image }}
{{- else if eq .kind "DaemonSet" }}
{{- $pod := .spec.template.spec }}
{{- $_ := set (first $pod.containers) "image" $.Values.image }}
{{- with $.Values.canaryPullPolicy }}{{ $_ := set (first $pod.containers) "imagePullPolicy" . }}{{ end }}
{{- with $.Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}
{{- if $.Values.openshift }}{{ $_ := unset $pod.securityContext "runAsUser" }}{{ end }}
{{- end }}
{{- if hasPrefix "ValidatingAdmissionPolicy" .kind }}
{{- $policies = append $policies . }}
{{- else if hasSuffix "RoleBinding" .kind }}
{{- $bindings = append $bindings . }}
{{- else }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}

{{- /*
Helm sorts by kind, and both makes and deletes the kinds that it does not know last, policies among them.
A List keeps its order, so each binding is made after its policy, while its role is deleted before.
Source: helm/helm, pkg/release/v1/util/kind_sorter.go.
*/}}
{{- with $bindings }}
---
{{ toYaml (dict "apiVersion" "v1" "kind" "List" "items" (concat $policies .)) }}
{{- end }}
