//go:build linux

package integration

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func TestOpenShiftAdmitsThePod(t *testing.T) {
	must := func(manifests string, err error) string {
		labtest.Check(t, err)
		return manifests
	}
	for form, c := range map[string]struct{ manifests, host string }{
		"the overlay":          {must(offline(t, fetched(t, lab.Kubectl), "kustomize", deployDir+"openshift")), "127.0.0.1"},
		"monitoring first":     {must(makeWith(t, "manifests", "WITH=monitoring openshift")), ""},
		"monitoring last":      {must(makeWith(t, "manifests", "WITH=openshift monitoring")), ""},
		"Helm":                 {must(chartWith(t, "openshift: true")), "127.0.0.1"},
		"Helm with monitoring": {must(chartWith(t, "{openshift: true, monitoring: true}")), ""},
	} {
		all, set := objects(t, c.manifests)
		pod, agent := set.Spec.Template.Spec, set.Spec.Template.Spec.Containers[0]
		var scc struct {
			AllowHostPorts bool
			SELinuxContext struct {
				Type           string
				SELinuxOptions corev1.SELinuxOptions
			}
		}
		labtest.Check(t, yaml.Unmarshal([]byte(all["SecurityContextConstraints nodeagent"]), &scc))
		required := scc.SELinuxContext.SELinuxOptions
		if scc.SELinuxContext.Type != "MustRunAs" || required.Type != "spc_t" || !scc.AllowHostPorts {
			t.Errorf("%s: the SCC has %+v", form, scc)
		}

		// MustRunAs takes a missing level from the namespace, and then refuses options that differ in any field.
		// Source: openshift/apiserver-library-go, pkg/securitycontextconstraints/selinux/mustrunas.go.
		if required.Level == "" {
			required.Level = "s0:c26,c15"
		}
		named := []*corev1.SELinuxOptions{agent.SecurityContext.SELinuxOptions}
		if pod.SecurityContext != nil {
			named = append(named, pod.SecurityContext.SELinuxOptions)
		}
		for _, options := range named {
			if options != nil && *options != required {
				t.Errorf("%s: the pod names %+v, and the SCC requires %+v", form, *options, required)
			}
		}

		port := agent.Ports[0]
		if port.ContainerPort < 9000 || port.ContainerPort > 9999 {
			t.Errorf("%s: the port %d is closed between nodes", form, port.ContainerPort)
		}
		if got, want := environment(pod)["LISTEN"], fmt.Sprint(c.host, ":", port.ContainerPort); got != want {
			t.Errorf("%s: the agent listens on %q, not %q", form, got, want)
		}
		for _, probe := range []*corev1.Probe{agent.ReadinessProbe, agent.LivenessProbe} {
			if probe.HTTPGet.Port.String() != port.Name {
				t.Errorf("%s: a probe asks the port %s", form, probe.HTTPGet.Port.String())
			}
		}
	}
}

// restricted-v2 refuses a uid outside the namespace's range, and elsewhere the kubelet refuses a pod that
// must not be root and names no uid. Source: openshift/apiserver-library-go, pkg/securitycontextconstraints/user.
func TestOnlyOpenShiftPicksTheCanarysUID(t *testing.T) {
	for _, openShift := range []bool{false, true} {
		fromMake, makeErr := makeWith(t, "manifests", "CANARY=on", map[bool]string{true: "WITH=openshift", false: "WITH="}[openShift])
		fromHelm, helmErr := chartWith(t, fmt.Sprintf("{canary: on, quarantine: on, openshift: %v}", openShift))
		labtest.Check(t, errors.Join(makeErr, helmErr))
		for _, manifests := range []string{fromMake, fromHelm} {
			all, _ := objects(t, manifests)
			contains(t, all["DaemonSet nodeagent-canary"], `"openshift.io/required-scc":"restricted-v2"`)
			if strings.Contains(all["DaemonSet nodeagent-canary"], "runAsUser") == openShift {
				t.Errorf("with openshift=%v the template is %s", openShift, all["DaemonSet nodeagent-canary"])
			}
		}
		if _, job, _ := strings.Cut(fromHelm, "kind: Job"); strings.Contains(job, "runAsUser") == openShift {
			t.Errorf("with openshift=%v the hook is %s", openShift, job)
		}
	}
}

// The limit is the one that kubernetes/kubernetes sets for Google's clusters, under cluster/gce.
func TestCriticalPodIsAdmittedAsOnGKE(t *testing.T) {
	s, admission := newSite(t), filepath.Join(t.TempDir(), "admission.yaml")
	s.check(os.WriteFile(admission, []byte(`
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]
`), 0o600))
	s.StopAPIServer()
	s.check(s.StartAPIServer(t.Context(), "--admission-control-config-file="+admission))
	s.check(s.AddNode(t.Context(), "gke", "kubernetes.io/os: linux"))
	s.check(s.StartControllers(t.Context(), "daemonset", "resourcequota"))
	labtest.Await(t, 2*soon, "the agent's pod", func() error {
		pods, err := lab.Get[corev1.PodList](t.Context(), s.Cluster, "/api/v1/namespaces/nodeagent/pods")
		if err == nil && len(pods.Items) == 0 {
			err = errors.New("there is none")
		}
		return err
	})
	_, err := s.CreatePod(t.Context(), lab.Pod("no-quota", func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-node-critical" }))
	contains(t, fmt.Sprint(err), "insufficient quota to match these scopes")
}

func TestExamplesRebootOrReplaceOnlyANodeThatIsHandedOver(t *testing.T) {
	for name, want := range map[string][]string{
		"machinehealthcheck": {remediationNeeded}, "nodehealthcheck": {remediationNeeded}, "nodereadinessrule": {syncProblem, cgroupProblem, systemdProblem},
	} {
		var example struct {
			Spec struct {
				NodeStartupTimeout              string
				MaxUnhealthy                    int
				Conditions, UnhealthyConditions []struct{ Type, Status string }
			}
		}
		labtest.Check(t, yaml.Unmarshal(read(t, deployDir+"examples/"+name+".yaml"), &example))
		var got []string
		for _, condition := range slices.Concat(example.Spec.Conditions, example.Spec.UnhealthyConditions) {
			got = append(got, condition.Type)
			if condition.Status == "Unknown" {
				t.Errorf("%s acts where the agent cannot tell", name)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s acts on %v", name, got)
		}
		if strings.HasSuffix(name, "healthcheck") && example.Spec.MaxUnhealthy != 1 {
			t.Errorf("%s does not act on one node at a time, whatever the fleet's size", name)
		}
		if name == "machinehealthcheck" && example.Spec.NodeStartupTimeout != "0" {
			t.Errorf("%s deletes machines that are slow to join", name)
		}
	}
}

func TestHostServiceMayRunOnlyTheCanary(t *testing.T) {
	s := newBareCluster(t)
	s.kubectl("apply", "--filename", deployDir+"host/credential.yaml")
	token, err := s.Token(t.Context(), lab.AgentNamespace, "nodeagent-host")
	s.check(err)
	host := caller{s, token}
	_, err = host.createCanary()
	contains(t, fmt.Sprint(err), "may not read the canary's template")
	contains(t, s.script(2, "host/canary.sh"), "name an image")

	s.script(0, "host/canary.sh", "registry.example/nodeagent:v1")
	canary := host.runCanary()
	if c := canary.Spec.Containers[0]; c.Image != "registry.example/nodeagent:v1" || c.ImagePullPolicy != corev1.PullIfNotPresent {
		t.Errorf("its container is %+v", c)
	}
	host.expect("POST", canariesPath, s.vary(canary, "spec: {containers: [{image: evil}]}"), "only the image")
	host.expect("POST", canariesPath, s.vary(canary, "spec: {volumes: [{}, {}, {name: a, secret: {secretName: a}}]}"), "template in volumes")
	host.expect("POST", canariesPath, s.vary(canary, "metadata: {name: second}"), "the name of the node")
	host.expect("PATCH", nodePath, "spec: {taints: ["+agentsTaint+"]}", "403")

	// Beside the DaemonSet, it shares that one's canary.
	s.check(s.Cluster.MakeDeploy(t.Context(), "CANARY=on"))
	contains(t, s.script(2, "host/canary.sh", "other"), "with no image")
	s.script(0, "host/canary.sh")
	if c := host.runCanary().Spec.Containers[0]; c.Image != lab.AgentImage || c.ImagePullPolicy != corev1.PullNever {
		t.Errorf("its container is %+v", c)
	}
}

// machineConfigFiles returns what Ignition would write for the shipped MachineConfig, by path.
func machineConfigFiles(t *testing.T, image string, args ...string) map[string]string {
	printed, err := offline(t, deployDir+"host/machineconfig.sh", append([]string{"master", image}, args...)...)
	labtest.Check(t, err)
	var config struct {
		Spec struct {
			Config struct {
				Storage struct {
					Files []struct {
						Path     string
						Contents struct{ Source string }
					}
				}
				Systemd struct {
					Units []struct{ Name, Contents string }
				}
			}
		}
	}
	labtest.Check(t, yaml.Unmarshal([]byte(printed), &config))
	files := map[string]string{}
	for _, file := range config.Spec.Config.Storage.Files {
		content, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(file.Contents.Source, "data:;base64,"))
		labtest.Check(t, err)
		files[file.Path] = string(content)
	}
	for _, unit := range config.Spec.Config.Systemd.Units {
		files["/etc/systemd/system/"+unit.Name] = unit.Contents
	}
	return files
}

func TestMachineConfigWithThePodsTokenHoldsNoCredential(t *testing.T) {
	const image = "example/nodeagent@sha256:1"
	files := machineConfigFiles(t, image, "--pod-token", "--quarantine=on")
	contains(t, files["/etc/nodeagent/env"], "NODEAGENT_FLAGS=--pod-token --quarantine=on")
	if _, has := files["/etc/nodeagent/repair.conf"]; has || strings.Contains(files["/etc/nodeagent/env"], "--repair") {
		t.Errorf("it has a credential, or repair: %v", files)
	}
	_, err := offline(t, deployDir+"host/machineconfig.sh", "worker", image, deployDir+"host/env", "--pod-token")
	contains(t, fmt.Sprint(err), "takes the place of REPAIR_KUBECONFIG")
}

func TestMachineConfigOnSystemd(t *testing.T) {
	t.Parallel()
	_, err := offline(t, deployDir+"host/machineconfig.sh", "worker", "example/nodeagent:latest")
	contains(t, fmt.Sprint(err), "is not pinned")

	files := machineConfigFiles(t, "example/nodeagent@sha256:1", deployDir+"host/env", "--repair-offline")
	// The lab's host boots without the usual targets, and has too few devices for a private /dev.
	files["/etc/systemd/system/nodeagent-.service.d/lab.conf"] = "[Unit]\nDefaultDependencies=no\n"
	files["/etc/systemd/system/nodeagent.service.d/lab.conf"] = "[Unit]\nDefaultDependencies=no\n[Service]\nPrivateDevices=no\n"
	// This podman works once, as on a node that later cannot reach its registry. Its image's program says how it was started.
	files["/usr/bin/podman"] = "#!/bin/sh\ncase $1 in cp) install /opt/program $3 ;; rm) printf '#!/bin/false' >$0 ;; esac\n"
	files["/opt/program"] = "#!/bin/sh\necho \"name=$NODE_NAME $*\" >/var/lib/nodeagent/started\nexec sleep 999\n"
	host := labtest.Host(t, lab.HostOptions{Files: files})
	// systemd gets no right to execute fetch.sh, as under SELinux.
	labtest.Sh(t, host, "chmod +x /usr/bin/podman; chmod -x /etc/nodeagent/fetch.sh; test -s /etc/nodeagent/repair.conf")

	restart := func(before string) (started string) {
		labtest.Sh(t, host, before+"\nrm -f /var/lib/nodeagent/started; systemctl stop nodeagent-fetch; systemctl restart nodeagent")
		labtest.Await(t, soon, "the service to start", func() (err error) {
			started, err = host.Sh(t.Context(), "grep name= /var/lib/nodeagent/started || { journalctl --lines 20; false; }")
			return err
		})
		return started
	}
	contains(t, restart("systemctl enable nodeagent; hostname named-late"),
		"name=named-late run", "--kubeconfig=/var/lib/kubelet/kubeconfig", "--repair=on", "--repair-offline")
	contains(t, restart("mkdir /etc/kubernetes; echo KUBELET_NODE_NAME=ip-1.ec2.internal >/etc/kubernetes/node.env"),
		"name=ip-1.ec2.internal run")
	labtest.Sh(t, host, "systemctl is-active nodeagent-fetch")

	// A new image that cannot be pulled leaves the last program running.
	labtest.Check(t, host.WriteFiles(machineConfigFiles(t, "example/nodeagent@sha256:2", deployDir+"host/env", "--repair-offline")))
	restart("systemctl daemon-reload")
	labtest.Sh(t, host, "systemctl is-failed nodeagent-fetch")
}
