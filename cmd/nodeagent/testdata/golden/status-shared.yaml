# Six nodes share a fault, and one has the same reason on its own account. A node that asks its witnesses holds no repair slot.
commands: [status -o wide, status shared-1]
objects:
{{- $fault := "reason=PodCgroupMissing"}}
{{- $shared := printf `annotations=nodeagent/findings: '[{"reason":"PodCgroupMissing","condition":"PodCgroupProblem","since":%q,"shared":true}]'` (ago "4m")}}
{{- range 6}}{{template "node" of (printf "name=shared-%d" .) "agent=1m" "cgroup=True" $fault $shared}}{{end}}
{{- template "node" of "name=alone" "agent=1m" "cgroup=True" $fault}}
{{- template "node" of "name=well" "agent=1m"}}
- {kind: Lease, metadata: {name: witness-0, namespace: nodeagent}, spec: {holderIdentity: alone, leaseDurationSeconds: 50, renewTime: "2099-01-01T00:00:00.000000Z"}}
