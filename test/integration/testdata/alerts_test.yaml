rule_files: [alerts.json]
tests:
  - name: a fault that a repair cures in time pages nobody
    interval: 1m
    input_series:
      - {series: 'nodeagent_problem{node="cured",type="PodCgroupProblem",reason="DelegationMismatch"}', values: 1 1 0x20}
      - {series: 'nodeagent_problem{node="sick",type="PodCgroupProblem",reason="DelegationMismatch"}', values: 1x20}
      - {series: 'nodeagent_problem{node="crashy",type="SystemPodProblem",reason="SystemPodChurning"}', values: 1x20}
      - {series: 'nodeagent_source_up{node="blind",source="log"}', values: 0x20}
      - {series: 'nodeagent_config_ok{node="sick"}', values: 0x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: NodeCannotStartPods
        exp_alerts:
          - exp_labels: {node: sick, type: PodCgroupProblem, reason: DelegationMismatch, severity: critical}
            exp_annotations: {summary: sick has DelegationMismatch, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#delegationmismatch"}
      - eval_time: 16m
        alertname: NodeSystemPodProblem
        exp_alerts:
          - exp_labels: {node: crashy, reason: SystemPodChurning, severity: warning}
            exp_annotations: {summary: crashy has SystemPodChurning, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#systempodchurning"}
      - eval_time: 16m
        alertname: NodeAgentCannotTell
        exp_alerts:
          - exp_labels: {node: blind, source: log, severity: warning}
            exp_annotations: {summary: The agent on blind has lost its source log, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentcannottell"}
      - eval_time: 6m
        alertname: NodeAgentConfigRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Agents refuse their config, and will not start again until it is fixed", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentconfigrefused"}
  - name: a shared fault is one alert of the cluster's, and none of a node's
    interval: 1m
    input_series:
      - {series: 'nodeagent_problem{node="a",type="KubeletSyncProblem",reason="SandboxFailing"}', values: 1x20}
      - {series: 'nodeagent_problem_shared{node="a",type="KubeletSyncProblem",reason="SandboxFailing"}', values: 1x20}
      - {series: 'nodeagent_problem{node="b",type="KubeletSyncProblem",reason="SandboxFailing"}', values: 1x20}
      - {series: 'nodeagent_problem_shared{node="b",type="KubeletSyncProblem",reason="SandboxFailing"}', values: 1x20}
      - {series: 'nodeagent_problem{node="alone",type="KubeletSyncProblem",reason="SandboxFailing"}', values: 1x20}
      - {series: 'nodeagent_problem{node="a",type="PodVolumeProblem",reason="VolumeMountsStuck"}', values: _x9 1x20}
      - {series: 'nodeagent_problem_shared{node="a",type="PodVolumeProblem",reason="VolumeMountsStuck"}', values: _x9 1x20}
    alert_rule_test:
      - eval_time: 6m
        alertname: NodeCannotStartPods
        exp_alerts:
          - exp_labels: {node: alone, type: KubeletSyncProblem, reason: SandboxFailing, severity: critical}
            exp_annotations: {summary: alone has SandboxFailing, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#sandboxfailing"}
      - {eval_time: 28m, alertname: NodeCannotMountVolumes, exp_alerts: []}
      - eval_time: 3m
        alertname: ClusterCannotStartPods
        exp_alerts:
          - exp_labels: {reason: SandboxFailing, severity: critical}
            exp_annotations:
              summary: The cluster has SandboxFailing, on 2 of its nodes and on their witnesses
              runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#clustercannotstartpods"
  - name: an agent that is down, stuck or absent is silent, and one that stands by is not
    interval: 1m
    input_series:
      - {series: 'up{job="nodeagent",node="down"}', values: 0x30}
      - {series: 'up{job="nodeagent",node="well"}', values: 1x30}
      - {series: 'kube_node_info{node="well"}', values: 1x30}
      - {series: 'kube_node_info{node="absent"}', values: 1x30}
      - {series: 'nodeagent_last_look_timestamp_seconds{node="well"}', values: 0+60x30}
      - {series: 'nodeagent_active{node="well"}', values: 1x30}
      - {series: 'nodeagent_last_look_timestamp_seconds{node="stuck"}', values: 0x30}
      - {series: 'nodeagent_active{node="stuck"}', values: 1x30}
      - {series: 'nodeagent_last_look_timestamp_seconds{node="standby"}', values: 0x30}
      - {series: 'nodeagent_active{node="standby"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: NodeAgentSilent, exp_alerts: []}
      - eval_time: 20m
        alertname: NodeAgentSilent
        exp_alerts:
          - exp_labels: {node: down, severity: warning}
            exp_annotations: {summary: No agent is watching down, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentsilent"}
          - exp_labels: {node: stuck, severity: warning}
            exp_annotations: {summary: No agent is watching stuck, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentsilent"}
          - exp_labels: {node: absent, severity: warning}
            exp_annotations: {summary: No agent is watching absent, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentsilent"}
  - name: volumes and pods that do not stop warn, and page nobody
    interval: 1m
    input_series:
      - {series: 'nodeagent_problem{node="a",type="PodVolumeProblem",reason="MountsStuck"}', values: 1x20}
      - {series: 'nodeagent_problem{node="b",type="PodTerminationProblem",reason="PodsNotStopping"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 16m, alertname: NodeCannotStartPods, exp_alerts: []}
      - {eval_time: 10m, alertname: NodeCannotMountVolumes, exp_alerts: []}
      - eval_time: 16m
        alertname: NodeCannotMountVolumes
        exp_alerts:
          - exp_labels: {node: a, reason: MountsStuck, severity: warning}
            exp_annotations: {summary: a has MountsStuck, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#mountsstuck"}
      - eval_time: 16m
        alertname: NodeCannotStopPods
        exp_alerts:
          - exp_labels: {node: b, reason: PodsNotStopping, severity: warning}
            exp_annotations: {summary: b has PodsNotStopping, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#podsnotstopping"}
  - name: pods that run and cannot work have their own alert, unless the fault is shared
    interval: 1m
    input_series:
      - {series: 'nodeagent_problem{node="a",type="KubeletSyncProblem",reason="ProbesFailing"}', values: 1x10}
      - {series: 'nodeagent_problem{node="b",type="PodNetworkProblem",reason="PodsUnreachable"}', values: 1x10}
      - {series: 'nodeagent_problem{node="c",type="PodNetworkProblem",reason="ClusterDNSFailing"}', values: 1x10}
      - {series: 'nodeagent_problem_shared{node="c",reason="ClusterDNSFailing"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: NodeCannotStartPods, exp_alerts: []}
      - eval_time: 6m
        alertname: NodePodsCannotWork
        exp_alerts:
          - exp_labels: {node: a, reason: ProbesFailing, severity: critical}
            exp_annotations: {summary: a has ProbesFailing, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#probesfailing"}
          - exp_labels: {node: b, reason: PodsUnreachable, severity: critical}
            exp_annotations: {summary: b has PodsUnreachable, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/reasons.md#podsunreachable"}
  - name: with only its own namespace's series, as on OpenShift, a stuck pod and a refused one are found
    interval: 1m
    input_series:
      - {series: 'up{job="nodeagent",node="well"}', values: 1x40}
      - {series: 'kube_pod_info{created_by_kind="DaemonSet",created_by_name="nodeagent",node="well"}', values: 1x40}
      - {series: 'kube_pod_info{created_by_kind="DaemonSet",created_by_name="nodeagent",node="stuck"}', values: 1x40}
      - {series: 'kube_pod_info{created_by_kind="Job",created_by_name="other",node="third"}', values: 1x40}
      - {series: 'kube_daemonset_status_desired_number_scheduled{daemonset="nodeagent"}', values: 2x20 3x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeAgentSilent
        exp_alerts:
          - exp_labels: {node: stuck, severity: warning}
            exp_annotations: {summary: No agent is watching stuck, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentsilent"}
      - {eval_time: 20m, alertname: NodeAgentPodsMissing, exp_alerts: []}
      - eval_time: 40m
        alertname: NodeAgentPodsMissing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The agent has no pod on 1 of its nodes, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentpodsmissing"}
  - name: admission refuses every pod
    interval: 1m
    input_series:
      - {series: 'kube_daemonset_status_desired_number_scheduled{daemonset="nodeagent"}', values: 6x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: NodeAgentPodsMissing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The agent has no pod on 6 of its nodes, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentpodsmissing"}
  - name: a slot that is not freed
    interval: 1m
    input_series:
      - {series: 'nodeagent_repair_slot_timestamp_seconds{node="cured"}', values: 0 60 60 0x40}
      - {series: 'nodeagent_repair_slot_timestamp_seconds{node="failed"}', values: 0 60x42}
      - {series: 'nodeagent_repair_steps_total{node="failed",step="RepairFailed"}', values: 0x5 1x36}
      - {series: 'nodeagent_repair_held{node="waiting",hold="NoSlot"}', values: 1x43}
    alert_rule_test:
      - {eval_time: 10m, alertname: NodeAgentRepairSlotStuck, exp_alerts: []}
      - eval_time: 10m
        alertname: NodeAgentRepairFailed
        exp_alerts:
          - exp_labels: {node: failed, severity: warning}
            exp_annotations: {summary: A step of a repair did not cure failed, runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentrepairfailed"}
      - eval_time: 40m
        alertname: NodeAgentRepairSlotStuck
        exp_alerts:
          - exp_labels: {node: failed, severity: warning}
            exp_annotations: {summary: "failed holds a repair slot without a cure, or has long waited for one", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentrepairslotstuck"}
          - exp_labels: {node: waiting, severity: warning}
            exp_annotations: {summary: "waiting holds a repair slot without a cure, or has long waited for one", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentrepairslotstuck"}
  - name: a taint that no agent would lift
    interval: 1m
    input_series:
      - {series: 'kube_node_spec_taint{node="tended",key="status-taint.cluster-autoscaler.kubernetes.io/nodeagent"}', values: 1x30}
      - {series: 'nodeagent_quarantined{node="tended",reason="KubeletStalled"}', values: 1x30}
      - {series: 'nodeagent_quarantined{node="tended",reason="CanaryFailing"}', values: 0x30}
      - {series: 'kube_node_spec_taint{node="gone",key="status-taint.cluster-autoscaler.kubernetes.io/nodeagent"}', values: 1x30}
      - {series: 'nodeagent_quarantined{node="gone",reason="KubeletStalled"}', values: 1x5 stale}
      - {series: 'kube_node_spec_taint{node="upgraded",key="status-taint.cluster-autoscaler.kubernetes.io/nodeagent"}', values: 1x30}
      - {series: 'nodeagent_quarantined{node="upgraded",reason="KubeletStalled"}', values: 1x5 stale _x4 1x20}
      - {series: 'kube_node_spec_taint{node="gpu",key="gpu"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: NodeAgentTaintAbandoned, exp_alerts: []}
      - eval_time: 20m
        alertname: NodeAgentTaintAbandoned
        exp_alerts:
          - exp_labels: {node: gone, severity: warning}
            exp_annotations:
              summary: gone has the agent's taint, and no agent that would lift it
              runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagenttaintabandoned"
  - name: the cap of quarantine
    interval: 1m
    input_series:
      - {series: 'nodeagent_quarantine_held{node="a",hold="CapReached"}', values: 0x4 1x10 0x10}
      - {series: 'nodeagent_quarantine_held{node="b",hold="CapReached"}', values: 0x4 1x10 0x10}
      - {series: 'nodeagent_quarantine_held{node="c",hold="CapReached"}', values: 0x26}
      - {series: 'nodeagent_quarantine_held{node="c",hold="Paused"}', values: 1x26}
    alert_rule_test:
      - {eval_time: 8m, alertname: NodeAgentQuarantineCapReached, exp_alerts: []}
      - eval_time: 12m
        alertname: NodeAgentQuarantineCapReached
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Quarantine is at its cap, and 2 more of the nodes cannot start the pods that they attract
              runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentquarantinecapreached"
      - {eval_time: 20m, alertname: NodeAgentQuarantineCapReached, exp_alerts: []}
  - name: a canary that cannot tell
    interval: 1m
    input_series:
      - {series: 'nodeagent_canary_last_result{node="refused",result="unknown"}', values: 1x90}
      - {series: 'nodeagent_canary_last_result{node="briefly-full",result="unknown"}', values: 1x20 0x20 1x50}
      - {series: 'nodeagent_canary_last_result{node="new",result="unknown"}', values: _x60 1x30}
      - {series: 'nodeagent_canary_last_result{node="deleted",result="unknown"}', values: 1x40 stale}
      - {series: 'nodeagent_canary_last_result{node="well",result="passed"}', values: 1x90}
    alert_rule_test:
      - {eval_time: 50m, alertname: NodeAgentCanaryCannotTell, exp_alerts: []}
      - eval_time: 70m
        alertname: NodeAgentCanaryCannotTell
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The canary has had no answer for an hour on 1 of the nodes
              runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentcanarycannottell"
  - name: each action has an alert, which ends, and a dry run has none
    interval: 1m
    input_series:
      - {series: 'nodeagent_quarantined{node="a",reason="SandboxFailing"}', values: _ 1x8 stale}
      - {series: 'nodeagent_quarantine_steps_total{node="a",step="PodMoved"}', values: 0 0 2x40}
      - {series: 'nodeagent_quarantine_steps_total{node="dry",step="PodMoved"}', values: 0x40}
      - {series: 'nodeagent_quarantine_steps_total{node="dry",step="QuarantineDryRun"}', values: 0 0 3x40}
      - {series: 'nodeagent_repair_restarts_total{node="a",action="restart-runtime",step="RepairStarted"}', values: 0 0 1x40}
      - {series: 'nodeagent_condition{node="a",type="RemediationNeeded",status="True"}', values: 0 0 0 1x6 0x30}
      - {series: 'nodeagent_condition{node="dry",type="RemediationNeeded",status="False"}', values: 1x40}
      - {series: 'nodeagent_test_alert_timestamp_seconds{node="b",severity="critical"}', values: _ _ 120x40}
    alert_rule_test:
      - eval_time: 5m
        alertname: NodeAgentTainted
        exp_alerts:
          - exp_labels: {node: a, reason: SandboxFailing, severity: info}
            exp_annotations: {summary: "The agent has tainted a for SandboxFailing", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagenttainted"}
      - eval_time: 5m
        alertname: NodeAgentMovedPods
        exp_alerts:
          - exp_labels: {node: a, severity: info}
            exp_annotations: {summary: "The agent has moved stuck pods off a", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentmovedpods"}
      - eval_time: 5m
        alertname: NodeAgentRepairStarted
        exp_alerts:
          - exp_labels: {node: a, action: restart-runtime, severity: info}
            exp_annotations: {summary: "The agent has taken the step restart-runtime on a", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagentrepairstarted"}
      - eval_time: 5m
        alertname: NodeHandedOver
        exp_alerts:
          - exp_labels: {node: a, severity: critical}
            exp_annotations: {summary: "The agent has given up on a, which needs a reboot, a new machine or a person", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodehandedover"}
      - eval_time: 5m
        alertname: NodeAgentTestAlert
        exp_alerts:
          - exp_labels: {node: b, severity: critical}
            exp_annotations: {summary: "This is a test, from 'nodeagent selftest' on b. Nothing is wrong", runbook_url: "https://github.com/nodeagent/nodeagent/blob/main/docs/alerts.md#nodeagenttestalert"}
      - {eval_time: 20m, alertname: NodeAgentTainted}
      - {eval_time: 20m, alertname: NodeAgentMovedPods}
      - {eval_time: 20m, alertname: NodeAgentRepairStarted}
      - {eval_time: 20m, alertname: NodeHandedOver}
      - {eval_time: 20m, alertname: NodeAgentTestAlert}
