//go:build linux

package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/remedy/restart"
	realhost "github.com/nodeagent/nodeagent/internal/remedy/restart/host"
	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

// editsSetUp gives a unit named $N its own files under $D. Its daemon is a copy of the shell that waits for ever.
// The unit is laid out as kubeadm's is: a drop-in names the environment files, and those hold the flags.
const editsSetUp = `
mkdir -p $D/bin $D/state/conf.d/deep $D/default $D/v1 $D/v2 $U.d
cd $D
cp /bin/dash bin/kubelet
mkfifo never
echo "read line <$D/never" >wait
for file in state/config.yaml state/conf.d/a.conf state/conf.d/deep/b.conf old.yaml v1/config.yaml v2/config.yaml; do echo 'token: s3cret' >$file; done
touch -d 2020-01-01 old.yaml
echo "ARGS=\"$D/wait --config $D/state/config.yaml --config-dir=$D/state/conf.d\"" >state/flags.env
printf '# A comment\nPROXY="http://me:s3cret@proxy"\n' >default/kubelet
printf '[Unit]\nDefaultDependencies=no\n[Service]\nEnvironment=LEVEL=2\nExecStart=%s/bin/kubelet %s/wait\n' $D $D >$U
cat >$U.d/10-flags.conf <<END
[Service]
EnvironmentFile=$D/state/flags.env
EnvironmentFile=-$D/default/kubelet
EnvironmentFile=-$D/default/absent
ExecStartPre=/bin/touch $D/state/config.yaml
ExecStart=
ExecStart=$D/bin/kubelet \$ARGS
END
more() { printf '[Service]\n%b\n' "$1" >$U.d/20-more.conf; }
flags() { echo "ARGS=$D/wait $*" >state/flags.env; }
wrap() { printf '#!/bin/sh\n%b\n' "$1" >bin/start; chmod +x bin/start; more "ExecStart=\nExecStart=$D/bin/start"; }
`

// An editCase is shell to run before a unit starts and after, and a part of the edit or the doubt that must be told.
type editCase struct{ before, after, seen, unknown string }

func kubeletEdits() map[string]editCase {
	const (
		wrapper = `wrap "export MINE=1; touch $D/old.yaml; exec $D/bin/kubelet $D/wait --config=$D/old.yaml"`
		linked  = `ln -s v1 current; ln -s ../current/config.yaml state/link; flags --config=$D/state/link`
		// What the kubelet, packages and other services do on any node.
		ordinary = `mkdir state/pods; echo >state/new; mv state/new state/cpu_manager_state; touch default/other /etc/systemd/system/other.service`
	)
	return map[string]editCase{
		"ordinary writes":            {after: ordinary},
		"ordinary writes, a wrapper": {before: wrapper, after: ordinary},
		"ordinary writes, links":     {before: linked, after: ordinary + "; echo >>v2/config.yaml"},
		"a property set live":        {after: "systemctl set-property $N TasksMax=99"},
		"a new OSTree deployment":    {before: "touch -d @0 v1/config.yaml; flags --config=$D/v1/config.yaml", after: "ln v1/config.yaml v2/shared"},

		"sed -i":               {after: "sed -i s/token/key/ state/config.yaml", seen: "state/config.yaml has changed"},
		"mv of an older file":  {after: "mv old.yaml state/config.yaml", seen: "state/config.yaml has changed"},
		"cp -p over it":        {after: "cp -p old.yaml state/config.yaml", seen: "state/config.yaml has changed"},
		"the config removed":   {after: "rm state/config.yaml", seen: "state/config.yaml has gone"},
		"a drop-in edited":     {after: "echo >>state/conf.d/deep/b.conf", seen: "deep/b.conf has changed"},
		"a drop-in added":      {after: "mv old.yaml state/conf.d/c.conf", seen: "conf.d has gained or lost a file"},
		"a drop-in removed":    {after: "rm state/conf.d/deep/b.conf", seen: "deep has gained or lost a file"},
		"a link's target":      {before: linked, after: "echo >>v1/config.yaml", seen: "state/link has changed"},
		"a link turned":        {before: linked, after: "ln -sfn v2 current", seen: "current has changed"},
		"a folder swapped":     {before: linked, after: "mv v1 v0; mv v2 v1", seen: "v1 was replaced"},
		"a wrapper's config":   {before: wrapper, after: "echo >>old.yaml", seen: "old.yaml has changed"},
		"the wrapper":          {before: wrapper, after: "echo >>bin/start", seen: "bin/start has changed"},
		"a wrapper that stays": {before: `wrap "$D/bin/kubelet $D/wait --config=$D/old.yaml; :"`, after: "echo >>old.yaml", seen: "old.yaml has changed"},
		"a new binary":         {after: "cp /bin/dash bin/new; mv bin/new bin/kubelet", seen: "bin/kubelet has changed"},
		"a path like a command": {
			before: `echo >'a $(date) "b"|%n'; wrap "exec $D/bin/kubelet $D/wait --config \"\$(echo $D/a*)\""`,
			after:  "echo | tee a*", seen: `a $(date) "b"|%n has changed`,
		},

		"an environment file edited":  {after: "sed -i s/me/you/ default/kubelet", seen: "default/kubelet has changed"},
		"an environment file added":   {after: "mv old.yaml default/absent", seen: "default/absent has changed"},
		"an environment file removed": {after: "rm default/kubelet", unknown: "may have been removed from /srv"},
		"an override removed":         {before: "echo LEVEL=9 >default/absent", after: "rm default/absent", unknown: "may have been removed from /srv"},
		"a unit's drop-in edited":     {after: "echo >>$U.d/10-flags.conf", seen: "10-flags.conf has changed"},
		"a unit's drop-in removed":    {before: "more Nice=1", after: "rm $U.d/20-more.conf", seen: ".service.d has gained or lost a file"},
		"a unit's drop-ins removed":   {after: "rm -r $U.d", unknown: "may have been removed from /etc/systemd/system"},

		"a relative config":    {before: "flags --config=config.yaml", unknown: "not an absolute path"},
		"a daemon of no name":  {before: `wrap "sleep 999; :"`, unknown: "no process named kubelet"},
		"a folder with a loop": {before: "ln -s loop.conf state/conf.d/loop.conf", unknown: "too many links"},
	}
}

// runEdits starts a unit for each case, makes the edits, and only then makes the agent's host.
func (h *unitHost) runEdits(cases map[string]editCase, unitName func(name string, i int) string) {
	var setUp, edit strings.Builder
	units, names := map[string]restart.Unit{}, ""
	for name, test := range cases {
		unit := unitName(name, len(units)) + ".service"
		units[name], names = restart.Unit{Name: unit, Runtime: unit == "containerd.service" || unit == "crio.service"}, names+" "+unit
		variables := fmt.Sprintf("N=%[1]s D=/srv/%[1]s U=/etc/systemd/system/%[1]s\n", unit)
		setUp.WriteString(variables + "cd /; rm -rf $D $U.d" + editsSetUp + test.before + "\n")
		edit.WriteString(variables + "cd $D\n" + test.after + "\n")
	}
	// What is written in a unit's first two seconds counts as a part of its start.
	h.sh(setUp.String() + "systemctl daemon-reload; systemctl restart" + names + "; sleep 2.1\n" + edit.String() + "systemctl daemon-reload")
	for name, test := range cases {
		got := realhost.New(source.Options{HostRoot: h.host.Root}).Risks(h.t.Context(), units[name]).ConfigChanged
		matches := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if !matches(got.Seen, test.seen) || !matches(got.Unknown, test.unknown) || strings.Contains(got.Seen+got.Unknown, "s3cret") {
			h.t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestEditsToTheKubeletAreSeen(t *testing.T) {
	eachSystemd(t, func(t *testing.T, h *unitHost) {
		h.runEdits(kubeletEdits(), func(_ string, i int) string { return fmt.Sprint("kubelet", i) })
		labtest.Await(t, soon, "the agent's units to go", func() error {
			if left := h.sh("systemctl list-units --all --no-legend 'nodeagent*'; find /run /tmp /sys/fs/cgroup -name '*nodeagent*' || true"); left != "" {
				return errors.New(left)
			}
			return nil
		})
		if log := h.sh("journalctl --sync; journalctl --all --output export"); strings.Contains(log, "s3cret") {
			t.Error("the journal has a file's content")
		}
	})
}

func TestEditsToTheRuntimeAndToK3sAreSeen(t *testing.T) {
	const (
		plain      = `cp bin/kubelet bin/${N%.service}; flags; more "ExecStart=\nExecStart=$D/bin/${N%.service} \$ARGS"; `
		containerd = plain + `rm -rf /etc/containerd; mkdir -p /etc/containerd/conf.d
			echo 'imports = ["conf.d/*.toml"]' >/etc/containerd/config.toml; echo "imports = ['$D/deep.toml']" >/etc/containerd/conf.d/a.toml
			echo 'imports = ["/etc/containerd/config.toml"] # s3cret' >deep.toml; `
		crio = plain + "rm -rf /etc/crio; mkdir -p /etc/crio/crio.conf.d; echo >/etc/crio/crio.conf.d/00-default; "
		// As at CRI-O's first start, on a node that takes some seconds over it.
		slowCRIO = crio + `printf 'sleep 2.5; mkdir /etc/crio/auth; systemd-notify --ready; read line <%s/never' $D >wait
			printf 'Type=notify\nNotifyAccess=all\n' >>$U.d/20-more.conf; `
		k3s = plain + "rm -rf /etc/rancher; mkdir -p /etc/rancher/k3s/config.yaml.d; echo >/etc/rancher/k3s/config.yaml; "
	)
	h := newUnitHost(t, lab.Systemd252)
	// A host has one unit of each name, so each round has a case for each.
	for _, round := range []map[string]editCase{{
		"containerd": {before: containerd, after: "mkdir /etc/containerd/certs.d"},
		"crio":       {before: crio},
		"k3s":        {before: k3s, after: "echo >/etc/rancher/k3s/k3s.yaml"},
	}, {
		"containerd": {before: containerd, after: "sed -i s/s3cret// deep.toml", seen: "deep.toml has changed"},
		"crio":       {before: crio, after: "echo >>/etc/crio/crio.conf.d/00-default", seen: "00-default has changed"},
		"k3s":        {before: k3s, after: "echo >>/etc/rancher/k3s/config.yaml", seen: "k3s/config.yaml has changed"},
	}, {
		"containerd": {before: containerd, after: "rm /etc/containerd/conf.d/a.toml", seen: "conf.d has gained or lost a file"},
		"crio":       {before: crio, after: "mv old.yaml /etc/crio/crio.conf", seen: "crio.conf has changed"},
	}, {
		"containerd": {before: containerd, after: "rm /etc/containerd/config.toml", unknown: "config.toml is absent and may have been removed"},
		"crio":       {before: crio + "echo CONTAINER_CONFIG_DIR=$D/v1 >default/kubelet", after: "echo >>v1/config.yaml", seen: "v1/config.yaml has changed"},
	}, {
		"crio": {before: slowCRIO},
	}, {
		"crio": {before: slowCRIO + "echo >/etc/crio/crio.conf", after: "rm /etc/crio/crio.conf", unknown: "crio.conf is absent and may have been removed"},
	}, {
		"crio": {before: slowCRIO + `sed -i 's,mkdir /etc/crio/auth,echo >>/etc/crio/crio.conf.d/00-default,' wait`, seen: "00-default has changed"},
	}} {
		h.runEdits(round, func(name string, _ int) string { return name })
	}
}

func TestPodsWithDevicesAreKnownWithNoAPIServer(t *testing.T) {
	const checkpoint = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
	h := newUnitHost(t, lab.Systemd252)
	kubelet := h.start("kubelet", "", "")
	if got := h.Risks(t.Context(), kubelet).Devices; len(got.Holders) > 0 || got.Unknown != "" {
		t.Errorf("with no checkpoint, got %+v", got)
	}
	const entry = `{"PodUID":"9a15","ContainerName":"app","ResourceName":"a.io/gpu","DeviceIDs":{"1":["one"]},"AllocResp":"Cms="}`
	for content, want := range map[string]string{
		`{"Data":{"PodDeviceEntries":null,"RegisteredDevices":{}},"Checksum":1}`:            "{map[] }",
		`{"Data":{"PodDeviceEntries":[` + entry + `],"RegisteredDevices":{}},"Checksum":1}`: "{map[9a15:a.io/gpu] }",
		`{"Data":{"PodDev`: "is damaged",
		`{"Entries":[]}`:   "does not know",
	} {
		labtest.Check(t, h.host.WriteFiles(map[string]string{checkpoint: content}))
		h.sh("chmod -R go= /var/lib/kubelet")
		contains(t, fmt.Sprint(h.Risks(t.Context(), kubelet).Devices), want)
	}

	// A host whose programs are missing cannot be checked, and says so at once.
	for _, test := range []struct{ program, want string }{{"stat", "stat on the host"}, {"sh", "no /bin/sh"}} {
		h.sh("rm /bin/" + test.program)
		began, risks := time.Now(), h.Risks(t.Context(), kubelet)
		contains(t, risks.ConfigChanged.Unknown, test.want)
		contains(t, risks.Devices.Unknown, test.want)
		if took := time.Since(began); took > 15*time.Second {
			t.Errorf("with no %s it took %s", test.program, took)
		}
	}
}
