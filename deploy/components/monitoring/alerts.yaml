apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeagent
  namespace: nodeagent
spec:
  groups:
    - name: nodeagent
      rules:
        - alert: NodeCannotStartPods
          expr: |
            max by (node, type, reason) (nodeagent_problem{type=~"PodCgroupProblem|SystemdProblem|KubeletSyncProblem",reason!="ProbesFailing"}) == 1
              unless on (node, reason) nodeagent_problem_shared == 1
          # The wait lets a repair finish first.
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.node }} has {{ $labels.reason }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#{{ $labels.reason | toLower }}"
        - alert: NodePodsCannotWork
          expr: |
            max by (node, reason) (nodeagent_problem{type="PodNetworkProblem"} or nodeagent_problem{reason="ProbesFailing"}) == 1
              unless on (node, reason) nodeagent_problem_shared == 1
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.node }} has {{ $labels.reason }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#{{ $labels.reason | toLower }}"
        - alert: NodeCannotMountVolumes
          expr: |
            max by (node, reason) (nodeagent_problem{type="PodVolumeProblem"}) == 1
              unless on (node, reason) nodeagent_problem_shared == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.node }} has {{ $labels.reason }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#{{ $labels.reason | toLower }}"
        - alert: ClusterCannotStartPods
          # One alert for each reason, however many nodes have it. No repair is coming, so the wait is short.
          expr: count by (reason) (max by (node, reason) (nodeagent_problem_shared) == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "The cluster has {{ $labels.reason }}, on {{ $value }} of its nodes and on their witnesses"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#clustercannotstartpods"
        - alert: NodeHandedOver
          expr: max by (node) (nodeagent_condition{type="RemediationNeeded",status="True"}) == 1
          labels: {severity: critical}
          annotations:
            summary: "The agent has given up on {{ $labels.node }}, which needs a reboot, a new machine or a person"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodehandedover"
        - alert: NodeCannotStopPods
          expr: max by (node, reason) (nodeagent_problem{type="PodTerminationProblem"}) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.node }} has {{ $labels.reason }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#{{ $labels.reason | toLower }}"
        - alert: NodeSystemPodProblem
          expr: max by (node, reason) (nodeagent_problem{type="SystemPodProblem"}) == 1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.node }} has {{ $labels.reason }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#{{ $labels.reason | toLower }}"
        - alert: NodeAgentCannotTell
          expr: max by (node, source) (nodeagent_source_up) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The agent on {{ $labels.node }} has lost its source {{ $labels.source }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentcannottell"
        - alert: NodeAgentSilent
          # A pod that cannot start is no target at all, so the last two clauses ask kube-state-metrics.
          # OpenShift holds a user's rule to series of its own namespace, which kube_pod_info has and
          # kube_node_info has not. Source: namespacesWithoutLabelEnforcement in its monitoring operator's config.
          expr: |
            max by (node) (up{job="nodeagent"}) == 0
            or max by (node) ((time() - nodeagent_last_look_timestamp_seconds > 300) and nodeagent_active == 1)
            or (max by (node) (kube_node_info{os_image!~"Windows.*"}) unless on (node) up{job="nodeagent"})
            or (max by (node) (kube_pod_info{created_by_kind="DaemonSet",created_by_name="nodeagent",node!=""})
              unless on (node) up{job="nodeagent"})
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "No agent is watching {{ $labels.node }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentsilent"
        - alert: NodeAgentPodsMissing
          # A pod that admission refuses, or that is never scheduled, names no node.
          expr: |
            max(kube_daemonset_status_desired_number_scheduled{daemonset="nodeagent"})
              - (count(count by (node) (kube_pod_info{created_by_kind="DaemonSet",created_by_name="nodeagent",node!=""})) or vector(0))
              > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The agent has no pod on {{ $value }} of its nodes"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentpodsmissing"
        - alert: NodeAgentRepairSlotStuck
          # The holder's agent may have died, so other nodes' agents may be the ones that report this.
          expr: |
            max by (node) (time() - (nodeagent_repair_slot_timestamp_seconds > 0)) > 900
            or max by (node) (min_over_time(nodeagent_repair_held{hold="NoSlot"}[5m]) and nodeagent_repair_held{hold="NoSlot"} offset 30m)
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.node }} holds a repair slot without a cure, or has long waited for one"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentrepairslotstuck"
        - alert: NodeAgentRepairFailed
          expr: sum by (node) (increase(nodeagent_repair_steps_total{step="RepairFailed"}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: "A step of a repair did not cure {{ $labels.node }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentrepairfailed"
        - alert: NodeAgentTaintAbandoned
          # An agent that runs with quarantine off cannot lift the taint either.
          expr: |
            max by (node) (kube_node_spec_taint{key="status-taint.cluster-autoscaler.kubernetes.io/nodeagent"})
              unless on (node) (nodeagent_quarantined == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.node }} has the agent's taint, and no agent that would lift it"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagenttaintabandoned"
        - alert: NodeAgentQuarantineCapReached
          # One alert for the fleet: the fault may be one that all nodes share.
          expr: count(max by (node) (nodeagent_quarantine_held{hold="CapReached"}) == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "Quarantine is at its cap, and {{ $value }} more of the nodes cannot start the pods that they attract"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentquarantinecapreached"
        - alert: NodeAgentCanaryCannotTell
          # One alert for the fleet, too: a quota or a webhook refuses every node's canary.
          expr: count(max by (node) (min_over_time(nodeagent_canary_last_result{result="unknown"}[1h]) == 1
            and nodeagent_canary_last_result{result="unknown"} offset 1h and nodeagent_canary_last_result{result="unknown"}))
          labels: {severity: warning}
          annotations:
            summary: "The canary has had no answer for an hour on {{ $value }} of the nodes"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentcanarycannottell"
        - alert: NodeAgentConfigRefused
          expr: count(nodeagent_config_ok == 0) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Agents refuse their config, and will not start again until it is fixed
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentconfigrefused"
        - alert: NodeAgentTainted
          expr: max by (node, reason) (nodeagent_quarantined) == 1
          labels: {severity: info}
          annotations:
            summary: "The agent has tainted {{ $labels.node }} for {{ $labels.reason }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagenttainted"
        - alert: NodeAgentMovedPods
          expr: sum by (node) (increase(nodeagent_quarantine_steps_total{step="PodMoved"}[15m])) > 0
          labels: {severity: info}
          annotations:
            summary: "The agent has moved stuck pods off {{ $labels.node }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentmovedpods"
        - alert: NodeAgentRepairStarted
          expr: sum by (node, action) (increase(nodeagent_repair_restarts_total{step="RepairStarted"}[15m])) > 0
          labels: {severity: info}
          annotations:
            summary: "The agent has taken the step {{ $labels.action }} on {{ $labels.node }}"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentrepairstarted"
        - alert: NodeAgentTestAlert
          # Its severity is the one that was asked for, so that each route can be tried.
          expr: max by (node, severity) (time() - nodeagent_test_alert_timestamp_seconds < 300)
          annotations:
            summary: "This is a test, from 'nodeagent selftest' on {{ $labels.node }}. Nothing is wrong"
            runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagenttestalert"
