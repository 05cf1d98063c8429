//go:build linux

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeagent/nodeagent/internal/text"
)

// Options say what a cluster must have. Each thing costs time, so ask for no more than is needed.
type Options struct {
	// Kind is that of every node. It is Containerd when empty.
	Kind Kind
	// Nodes is one when zero. Each takes 3 GB of memory, and most of two cores while it works.
	Nodes int
	// Services adds kube-proxy and CoreDNS.
	Services bool
	// Flannel gives pods a network plugin that has a daemon. It needs Services.
	Flannel bool
	// Prepare is called for each node when it is Ready, before it has any pod.
	Prepare func(context.Context, *Node) error
}

// mostNodes is how many kubelets the API server has a token for.
const mostNodes = 9

// StartNode boots a control plane and one node, with no Services, and waits until it is Ready.
func (l *Lab) StartNode(ctx context.Context, kind Kind) (*Node, error) {
	nodes, err := l.StartNodes(ctx, Options{Kind: kind})
	if err != nil {
		return nil, err
	}
	return nodes[0], nil
}

// StartNodes boots a control plane, and nodes named node1, node2 and so on. It waits until all work.
func (l *Lab) StartNodes(ctx context.Context, options Options) ([]*Node, error) {
	options.Kind, options.Nodes = cmp.Or(options.Kind, Containerd), cmp.Or(options.Nodes, 1)
	switch {
	case options.Nodes < 1 || options.Nodes > mostNodes:
		return nil, fmt.Errorf("a lab cannot have %d nodes: ask for 1 to %d", options.Nodes, mostNodes)
	case options.Services && options.Kind.IsOld():
		return nil, fmt.Errorf("the lab's kube-proxy is too new for kubelet %s: ask for another kind of node, or for no Services", options.Kind)
	}
	if _, err := flannelFiles(); options.Flannel && err != nil {
		return nil, err
	}
	disk, err := l.nodeDisk(ctx, options.Kind.system())
	if err != nil {
		return nil, err
	}
	defer l.step(fmt.Sprintf("booting a control plane, and %s of the kind %s", text.Count(options.Nodes, "node"), options.Kind))()
	nodes := make([]*Node, options.Nodes)
	for i := range nodes {
		nodes[i] = &Node{Kind: options.Kind, number: i + 1, system: options.Kind.system(), disk: disk}
		if nodes[i].vm, err = l.Start(l.qemu(ctx, nodes[i])); err != nil {
			return nil, err
		}
	}
	cluster, err := l.StartCluster(ctx)
	if err != nil {
		return nil, err
	}
	if err := cluster.StartControllers(ctx); err != nil {
		return nil, err
	}
	for _, n := range nodes {
		n.Cluster, n.NodeObject = cluster, cluster.NodeNamed(nodeName(n.number))
		l.onSave(n.save)
	}
	if err := OnEach(nodes, func(n *Node) error { return n.start(ctx, options) }); err != nil {
		return nil, err
	}
	if options.Prepare != nil {
		if err := OnEach(nodes, func(n *Node) error { return options.Prepare(ctx, n) }); err != nil {
			return nil, err
		}
	}
	if options.Services {
		err = cluster.startServices(ctx, options)
	}
	return nodes, err
}

// OnEach does something on all the nodes at once.
func OnEach(nodes []*Node, do func(*Node) error) error {
	var jobs []func() error
	for _, n := range nodes {
		jobs = append(jobs, func() error { return do(n) })
	}
	return together(jobs...)
}

func (n *Node) start(ctx context.Context, options Options) error {
	err := n.joinUnlessHung(ctx, options)
	// An emulated kernel now and then hangs as the kubelet starts.
	if errors.Is(err, errHung) {
		_, _ = fmt.Fprintf(n.lab.progress, "lab: %s stopped answering, so it boots again\n%s\n", n.Name, tail(n.vm.Log(), 60))
		n.vm.Kill()
		if n.vm, err = n.lab.Start(n.lab.qemu(ctx, n)); err != nil {
			return err
		}
		err = n.joinUnlessHung(ctx, options)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", n.Name, err)
	}
	return n.exposeKubelet(ctx)
}

var errHung = errors.New("the node stopped answering")

// longestSilence is how long a node that has booted may take to answer. It is
// long because an emulated node on a busy machine is slow, and a second boot
// would be no quicker.
const longestSilence = 90 * time.Second

// joinUnlessHung is join, but gives up with errHung when the node stops answering.
func (n *Node) joinUnlessHung(ctx context.Context, options Options) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		n.awaitSilence(ctx)
		cancel(errHung)
	}()
	err := n.join(ctx, options)
	return cmp.Or(context.Cause(ctx), err)
}

// awaitSilence returns when the node fails to answer in time, or ctx ends.
func (n *Node) awaitSilence(ctx context.Context) {
	answersWithin := func(limit time.Duration) bool {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return Await(ctx, limit, "an answer", func() error { return n.Do(ctx, "sleep 3") }) == nil
	}
	// The first answer includes the boot. A kernel that locks up in it says so on the console.
	for began := time.Now(); !answersWithin(30 * time.Second); {
		if ctx.Err() != nil || time.Since(began) > Patience || strings.Contains(n.vm.Log(), "BUG: soft lockup") {
			return
		}
	}
	for answersWithin(longestSilence) {
	}
}

// join waits for the machine to boot, starts its kubelet, and waits until it is Ready.
func (n *Node) join(ctx context.Context, options Options) error {
	booted := func() error { return n.Do(ctx, "test -S "+n.runtimeSocket()) }
	if err := n.vm.await(ctx, Patience, "the node to boot", booted); err != nil {
		return err
	}
	files := map[string]string{
		"/etc/kubernetes/kubelet.conf":   n.kubeconfig(APIServerFromNode, n.nodeToken(n.Name)),
		"/etc/cni/net.d/10-lab.conflist": n.podNetwork(options),
		"/var/lib/lab/network":           n.networkScript(options),
		"/var/lib/lab/kubelet-version":   n.Kind.kubeletVersion(),
		"/var/lib/lab/kubelet-flags":     "--container-runtime-endpoint=unix://" + n.runtimeSocket() + " --node-ip=" + nodeIP(n.number),
	}
	if err := n.WriteFiles(ctx, files); err != nil {
		return err
	}
	if options.Services {
		if err := n.prepareServices(ctx); err != nil {
			return err
		}
	}
	if err := cmp.Or(n.Do(ctx, "sh -e /var/lib/lab/network; systemctl enable --now kubelet"), n.loadWorkloadImage(ctx)); err != nil {
		return err
	}
	if _, err := n.AwaitCondition(ctx, Patience, "Ready", corev1.ConditionTrue, ""); err != nil || !options.Flannel {
		return err
	}
	return n.prepareFlannel(ctx)
}

func (l *Lab) qemu(ctx context.Context, n *Node) *exec.Cmd {
	// With norandmaps the emulator need not translate a program again at each run.
	boot := "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 mitigations=off norandmaps init_on_alloc=0 audit=0 systemd.hostname=" + nodeName(n.number)
	if n.Kind.IsOld() {
		boot += " systemd.unified_cgroup_hierarchy=0"
	}
	accelerator, cpu := "tcg,thread=multi", "qemu64"
	if hasKVM() {
		accelerator, cpu = "kvm", "host"
	}
	args := []string{"-accel", accelerator, "-cpu", cpu, "-smp", "2", "-m", "3072",
		"-display", "none", "-monitor", "none", "-serial", "stdio", "-kernel", "kernel", "-initrd", "initrd", "-append", boot,
		"-drive", "file=disk,if=virtio,format=raw,snapshot=on", "-drive", "file=spare,if=virtio,format=raw,snapshot=on"}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "qemu-system-x86_64", append(args, n.networkCards()...)...)
	cmd.Dir, cmd.Env = n.disk, append(os.Environ(), "TMPDIR="+l.scratch)
	return cmd
}

// hasKVM also asks the CPU: some virtual machines have a /dev/kvm on which a
// stock kernel hangs.
func hasKVM() bool {
	cpu, _ := os.ReadFile("/proc/cpuinfo")
	_, err := os.Stat("/dev/kvm")
	return err == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpu)
}
