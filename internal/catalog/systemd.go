package catalog

import (
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/logmatch"
)

// The reasons of SystemdProblem.
const (
	TooManyUnits           Reason = "TooManyUnits"
	DBusUnresponsive       Reason = "DBusUnresponsive"
	SystemdUnresponsive    Reason = "SystemdUnresponsive"
	SliceCreationFailed    Reason = "SliceCreationFailed"
	ScopeDelegationRefused Reason = "ScopeDelegationRefused"
)

func systemdProblems() []Problem {
	return []Problem{{
		Reason: TooManyUnits, Condition: SystemdProblem, Actionable: true,
		Title: "systemd has too many units or jobs to take more",
		Fix:   "Find what leaks them, and run 'systemctl daemon-reexec'",
		Meaning: "systemd grows slow with each unit, and refuses new ones at 131,072 names. Old versions leak a mount unit for " +
			"each pod volume.",
		Advice: "See which kind leaks with 'systemctl list-units --all' and 'systemctl list-jobs'. 'systemctl reset-failed' and " +
			"'systemctl daemon-reexec' drop dead units; upgrade systemd to stop the leak.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("Failed to start transient|Failed to set up mount unit|unable to start unit|"+
				"error while starting unit|sd-bus call|"+
				"failed to create container for [|applying cgroup configuration|unable to apply cgroup", "Argument list too long").
				At(logmatch.RuntimeStages).Conclusive().
				From("systemd/systemd", "src/run/run.c", "start_transient_scope").
				From("opencontainers/cgroups", "systemd/v2.go", "Apply").
				Example("Failed to start transient scope unit: Argument list too long"),
			logmatch.Says("manager has too many units").Conclusive().
				From("systemd/systemd", "src/core/unit.c", "unit_add_name").
				Example("cannot add name, manager has too many units"),
		},
		Needs: []evidence.Source{evidence.SystemdSource},
		Signs: InLog(Sign{Kind: Measured, Measure: UnitsOverLimit, For: SystemdGrace}),
	}, {
		Reason: DBusUnresponsive, Condition: SystemdProblem, Actionable: true,
		Title: "D-Bus does not answer, though systemd does, so the kubelet cannot make pod cgroups",
		Fix:   "Resume dbus, or drain and reboot the node",
		Meaning: "The kubelet and the runtime reach systemd over the system bus. With the bus frozen they wait without a word, and " +
			"the node stays Ready. systemctl still works, as it has a socket of its own.",
		Advice: "See 'systemctl status dbus'. If its process is stopped or starved, resume it or give it room. Otherwise drain " +
			"and reboot. Do not restart dbus on a node that has work: logind, polkit and other clients may never connect " +
			"again, above all under dbus-broker, and nor do old kubelets.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("dbus/system_bus_socket", "connection refused|resource temporarily unavailable|i/o timeout").
				At(logmatch.RuntimeStages).
				From("godbus/dbus", "conn_unix.go", "defaultSystemBusAddress").
				Example("dial unix /run/dbus/system_bus_socket: connect: connection refused"),
			logmatch.Says("maximum number of active connections|maximum number of pending replies|"+
				"Too many concurrent connections|cannot open sd-bus|"+
				"Failed to connect to bus|Failed to get D-Bus connection").At(logmatch.RuntimeStages).
				From("dbus/dbus", "bus/connection.c", "bus_connections_check_limits").
				From("containers/crun", "src/libcrun/cgroup-systemd.c", "open_sd_bus_connection").
				Example("The maximum number of active connections for UID 0 has been reached").
				SeenOnCRIO("container create failed: cannot open sd-bus: Connection refused"),
		},
		Needs: []evidence.Source{evidence.SystemdSource},
		Signs: InLog(Sign{Kind: Measured, Measure: BusTimesOut, For: SystemdGrace, Stage: evidence.StageCgroup, Terse: true}),
	}, {
		Reason: SystemdUnresponsive, Condition: SystemdProblem, Actionable: true,
		Title:   "systemd does not answer, so no pod or container can get a cgroup",
		Fix:     "Drain and reboot the node if it lasts",
		Meaning: "PID 1 is frozen, has crashed, or is too busy to answer, often with thousands of mounts.",
		Advice: "See 'top -p 1', and 'journalctl -b _PID=1' for 'Freezing execution'. If it is busy, cordon the node and let it " +
			"catch up. 'kill -TERM 1' makes it execute itself anew; if that fails, drain and reboot. Do not restart the " +
			"kubelet: it needs systemd to come back.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("Timeout waiting for systemd to create|Timed out while waiting for systemd to create|"+
				"timed out moving conmon|"+
				"Timed out while waiting for StartTransientUnit").At(logmatch.RuntimeStages).Timeout().
				From("opencontainers/cgroups", "systemd/common.go", "startUnit").
				From("cri-o/cri-o", "utils/utils_linux.go", "RunUnderSystemdScope").
				Example("Timeout waiting for systemd to create kubepods-pod1.slice"),
			logmatch.Says("org.freedesktop.systemd1", "timed out|was not provided by any|has no owner").At(logmatch.RuntimeStages).
				From("dbus/dbus", "bus/activation.c", "pending_activation_timed_out").
				Example("Failed to activate service 'org.freedesktop.systemd1': timed out"),
			logmatch.Says("full message queue|Did not receive a reply|disconnected from message bus|"+
				"Remote peer disconnected|Could not activate remote peer").
				At(logmatch.RuntimeStages).Timeout().
				From("dbus/dbus", "bus/bus.c", "bus_context_check_security_policy").
				From("dbus/dbus", "bus/connection.c", "bus_pending_reply_send_no_reply").
				From("bus1/dbus-broker", "src/bus/driver.c", "driver_goodbye").
				Example(`unable to start unit "kubepods-pod1.slice": Remote peer disconnected`),
			logmatch.Says("Failed to start transient|sd-bus call|unable to start unit|error while starting unit|"+
				"failed to create container for [|"+
				"applying cgroup configuration|unable to apply cgroup",
				"Connection timed out|Transport endpoint is not connected|Connection reset by peer|Method call timed out").
				At(logmatch.RuntimeStages).Timeout().
				From("systemd/systemd", "src/run/run.c", "start_transient_scope").
				From("containers/crun", "src/libcrun/cgroup-systemd.c", "enter_systemd_cgroup_scope").
				Example("Failed to start transient scope unit: Connection timed out"),
			logmatch.Says("Freezing execution").Conclusive().
				From("systemd/systemd", "src/core/crash-handler.c", "freeze_or_exit_or_reboot").
				Example("Freezing execution."),
		},
		Needs:  []evidence.Source{evidence.SystemdSource},
		Signs:  InLog(Sign{Kind: Measured, Measure: SystemdTimesOut, For: SystemdGrace, Stage: evidence.StageCgroup, Terse: true}),
		Unless: OnlyBusIsSilent,
	}, {
		Reason: SliceCreationFailed, Condition: SystemdProblem, Actionable: true,
		Title: "systemd answers, but fails to make slices",
		Fix:   "Read systemd's log",
		Meaning: "systemd refuses a new slice, fails its job, or starts it with no cgroup. A slice left half made is refused as " +
			"one that already exists.",
		Advice: "Read 'journalctl -b _PID=1' and check that /run has room. If one slice already exists, run 'systemctl stop' on a " +
			"pod's slice that holds no process, and the kubelet makes it again. Never stop kubepods.slice on a node that has " +
			"not been drained.",
		ByCause: sliceCreationFailedAdvice,
		Patterns: []logmatch.Pattern{
			logmatch.Says(".slice already exists|.slice was already loaded").Because(causeSliceLoaded).
				From("systemd/systemd", "src/core/dbus-manager.c", "transient_unit_from_message").
				ReportedAt("https://github.com/kubernetes/kubernetes/issues/102676").
				Example("Unit kubepods-pod1.slice was already loaded or has a fragment file."),
			logmatch.Says(".scope already exists|.scope was already loaded").At(logmatch.RuntimeStages).Timeout().
				Because(causeScopeLoaded).
				From("systemd/systemd", "src/core/dbus-manager.c", "transient_unit_from_message").
				Example("Unit crio-12ab.scope was already loaded or has a fragment file."),
			logmatch.Says("Cannot set property ", "or unknown property").At(logmatch.RuntimeStages).Unless("property Delegate").
				Because(causeOldSystemd).
				From("systemd/systemd", "src/core/dbus-unit.c", "bus_unit_set_properties").
				Example("Cannot set property TasksAccounting, or unknown property."),
			logmatch.Says("error creating systemd unit|error `creating` systemd unit|error moving conmon with pid").
				At(logmatch.RuntimeStages).Unless("failed to wait exit status"). // Then conmon had ended before its scope was made.
				From("opencontainers/cgroups", "systemd/common.go", "startUnit").
				From("containers/crun", "src/libcrun/cgroup-systemd.c", "systemd_job_removed").
				From("cri-o/cri-o", "utils/utils_linux.go", "RunUnderSystemdScope").
				Example("error `creating` systemd unit `crio-12ab.scope`: got `failed`").
				SeenOnCRIO("failed to add conmon to systemd sandbox cgroup: error moving conmon with pid 2041 to systemd unit " +
					"crio-conmon-12ab.scope: got failed"),
			logmatch.Says("Transaction is destructive|Transaction for |unable to start unit|error while starting unit",
				".slice|destructive").
				From("systemd/systemd", "src/core/transaction.c", "transaction_is_destructive").
				From("opencontainers/cgroups", "systemd/v2.go", "Apply").
				Example(`unable to start unit "kubepods-pod1.slice": a cause never seen`),
			logmatch.Says("Failed to start transient").At(logmatch.RuntimeStages).Because(causeMountScope).Generic().
				From("systemd/systemd", "src/run/run.c", "start_transient_scope").
				Example("Failed to start transient scope unit: a cause never seen"),
		},
		Needs:  []evidence.Source{evidence.SystemdSource},
		Signs:  InLog(Sign{Kind: Measured, Measure: ProbeSliceFails, For: SystemdGrace}),
		Causes: []Reason{CgroupLimitReached, TooManyUnits, FilesystemFull, FilesystemReadOnly},
	}, {
		Reason: ScopeDelegationRefused, Condition: SystemdProblem, Actionable: true,
		Title: "systemd refuses Delegate= on scopes, which containers need",
		Fix:   "Upgrade systemd",
		Meaning: "Runtimes put each container in a scope with Delegate=. Every systemd since 218 takes that. A refusal on a slice " +
			"is normal, and is not this.",
		Advice: "Upgrade systemd to 218 or later, or move both the kubelet and the runtime to the cgroupfs driver.",
		Patterns: []logmatch.Pattern{
			logmatch.Says("Delegation not available for unit type").At(evidence.StageSandbox|evidence.StageContainer).
				From("systemd/systemd", "src/core/dbus-cgroup.c", "bus_cgroup_set_transient_property").
				Example("applying cgroup configuration: Delegation not available for unit type"),
			logmatch.Says("Cannot set property Delegate").At(logmatch.RuntimeStages).
				From("systemd/systemd", "src/core/dbus-unit.c", "bus_unit_set_properties").
				Example("Cannot set property Delegate, or unknown property."),
		},
		Needs: []evidence.Source{evidence.SystemdSource},
		Signs: InLog(Sign{Kind: Measured, Measure: ProbeScopeRefused, For: SystemdGrace, Unless: KubepodsIsCgroupfs}),
	}}
}
