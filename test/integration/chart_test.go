//go:build linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

func fetched(t *testing.T, program lab.Program) string {
	path, err := lab.Fetch(t.Context(), t.Output(), program)
	labtest.Check(t, err)
	return path
}

// offline runs a command that needs no cluster. An error has all that it printed.
func offline(t *testing.T, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)
	printed, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s%s", err, printed, exit.Stderr)
	}
	return string(printed), err
}

func makeWith(t *testing.T, target string, variables ...string) (string, error) {
	args := []string{"-sC", "../..", target, "KUBECTL=" + fetched(t, lab.Kubectl), "IMAGE=" + lab.AgentImage}
	return offline(t, "make", append(args, variables...)...)
}

// chartWith renders the chart with values in YAML.
func chartWith(t *testing.T, values string) (string, error) {
	file := filepath.Join(t.TempDir(), "values.yaml")
	labtest.Check(t, os.WriteFile(file, []byte(values), 0o600))
	return offline(t, fetched(t, lab.Helm), "template", "nodeagent", deployDir,
		"--namespace", lab.AgentNamespace, "--set", "image="+lab.AgentImage, "--values", file)
}

// TestHelmAndMakeAgree tries each row of options.txt, together with the rows that it needs.
func TestHelmAndMakeAgree(t *testing.T) {
	type choices struct{ variables, values []string }
	byComponent := map[string]choices{}
	for line := range strings.Lines(string(read(t, deployDir+"options.txt"))) {
		row := append(strings.Fields(line), "")
		if len(row) == 1 || strings.HasPrefix(line, "#") || strings.HasPrefix(line, "ACTION=") || row[1] == "-" {
			continue
		}
		needed := byComponent[row[3]]
		c := choices{slices.Concat(needed.variables, row[:1]), slices.Concat(needed.values, row[1:2])}
		byComponent[row[2]] = c
		fromMake, makeErr := makeWith(t, "manifests", c.variables...)
		fromHelm, helmErr := chartWith(t, strings.ReplaceAll(strings.Join(c.values, "\n"), "=", ": "))
		labtest.Check(t, errors.Join(makeErr, helmErr))
		if diff := diffManifests(t, fromMake, fromHelm); diff != "" {
			t.Errorf("with %s, Helm differs from make: %s", c.values, diff)
		}
	}
}

func TestWithTakesAComponentThatHasNoRow(t *testing.T) {
	deploy := t.TempDir()
	labtest.Check(t, errors.Join(os.CopyFS(deploy, os.DirFS(deployDir)), os.CopyFS(deploy+"/components/ours", os.DirFS(deployDir+"components/rke2"))))
	manifests, err := offline(t, "env", "IMAGE=a", "WITH=ours", "KUBECTL="+fetched(t, lab.Kubectl), deploy+"/install.sh", "manifests")
	labtest.Check(t, err)
	contains(t, manifests, "rke2-logs")
}

func TestChartPlacesThePod(t *testing.T) {
	const placement = `
tolerations: [{key: gpu, operator: Exists}]
priorityClassName: high
affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}
`
	rendered, err := chartWith(t, placement+`
openshift: true
podLabels: {team: nodes}
podAnnotations: {owner: nodes}
updateStrategy: {type: OnDelete}
env: [{name: NO_PROXY, value: api.example}]`)
	labtest.Check(t, err)
	_, set := objects(t, rendered)
	pod := set.Spec.Template
	want := pod.Spec.DeepCopy()
	want.Tolerations, want.Affinity = nil, nil
	labtest.Check(t, yaml.UnmarshalStrict([]byte(placement), want))
	if diff := cmp.Diff(*want, pod.Spec); diff != "" {
		t.Error(diff)
	}
	contains(t, fmt.Sprint(pod.Labels), "team:nodes", "app.kubernetes.io/name:nodeagent")
	contains(t, fmt.Sprint(pod.Annotations), "owner:nodes", "openshift.io/required-scc:nodeagent")
	if env := environment(pod.Spec); env["NO_PROXY"] != "api.example" || env["REPAIR"] != "off" {
		t.Errorf("the variables are %v", env)
	}
	if strategy := set.Spec.UpdateStrategy; strategy.Type != "OnDelete" || strategy.RollingUpdate != nil {
		t.Errorf("the strategy is %+v", strategy)
	}

	rendered, err = chartWith(t, `{tolerations: [], priorityClassName: ""}`)
	labtest.Check(t, err)
	if _, set = objects(t, rendered); len(set.Spec.Template.Spec.Tolerations) > 0 || set.Spec.Template.Spec.PriorityClassName != "" {
		t.Errorf("empty values give %+v", set.Spec.Template.Spec)
	}
}

func environment(pod corev1.PodSpec) map[string]string {
	env := map[string]string{}
	for _, variable := range pod.Containers[0].Env {
		env[variable.Name] = variable.Value
	}
	return env
}

func TestWrongOptionsAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		`repair: maybe`:                                  "repair",
		`reapir: "on"`:                                   "reapir",
		`config: {threshold: {owners: 1}}`:               "threshold",
		`config: {thresholds: {onwers: 3}}`:              "onwers",
		`config: {rules: [{reason: A, patern: b}]}`:      "patern",
		`config: {repair: {cooldown: 10}}`:               "cooldown",
		`config: {canary: {period: 1d}}`:                 "period",
		`canaryPullPolicy: never`:                        "canaryPullPolicy",
		`tolerations: [{kye: a}]`:                        "kye",
		`env: [{name: REPAIR, value: "on"}]`:             "the chart sets REPAIR itself",
		`podLabels: {app.kubernetes.io/name: a}`:         "selects its pods by",
		`updateStrategy: {rollingUpdate: {maxSurge: 1}}`: "use maxUnavailable",
		`{openshift: true, bottlerocket: true}`:          "choose one",
		`canary: dry-run`:                                "canary",
		`movePods: on`:                                   "movePods=on needs quarantine",
		`{canary: on, confinement: false}`:               "canary=on lets the agent create pods, which only a policy makes safe",
		`{quarantine: "on", confinement: false}`:         "quarantine=on lets the agent change nodes, which only a policy makes safe",
	} {
		_, err := chartWith(t, values)
		contains(t, fmt.Sprint(err), want)
	}
	_, err := offline(t, fetched(t, lab.Helm), "template", deployDir)
	contains(t, fmt.Sprint(err), "name the image")

	for variables, want := range map[string]string{
		"REPAIR=maybe":                     "choose from off, dry-run, on",
		"CONFINEMENT=false":                "choose from on, off",
		"CONFINEMENT=off,WITH=confinement": "leave it out",
		"WITH=openshift bottlerocket":      "choose one",
		"WITH=gke":                         "choose from apparmor bottlerocket confinement monitoring openshift rke2,",
		"WITH=quarantine":                  "set the rest with",
		"CANARY=dry-run":                   "choose from auto, off, on",
		"CANARY_PULL_POLICY=never":         "choose from Never, IfNotPresent",
		"QUARANTINE=yes":                   "choose from off, dry-run, on",
		"MOVE_PODS=yes":                    "choose from off, on",
		"MOVE_PODS=on":                     "MOVE_PODS=on needs quarantine",
		"CANARY=on,CONFINEMENT=off":        "CANARY=on lets the agent create pods, which only a policy makes safe",
		"QUARANTINE=on,CONFINEMENT=off":    "QUARANTINE=on lets the agent change nodes, which only a policy makes safe",
	} {
		_, err := makeWith(t, "manifests", strings.Split(variables, ",")...)
		contains(t, fmt.Sprint(err), want)
	}
}

func TestUndeployDoesNotCleanAnotherCluster(t *testing.T) {
	for _, flag := range []string{"--server=https://127.0.0.1:1", "-s https://127.0.0.1:1", "--cluster other"} {
		printed, err := makeWith(t, "undeploy", "KUBECTL=echo "+flag)
		if contains(t, fmt.Sprint(err), "give --context or --kubeconfig"); printed != "" {
			t.Errorf("with %s it first runs %s", flag, printed)
		}
	}
}

// printingKubectl answers any get with a shell command, and prints what it is to apply.
func printingKubectl(t *testing.T, get string) string {
	kubectl := filepath.Join(t.TempDir(), "kubectl")
	script := fmt.Sprintf("#!/bin/sh\ncase $1 in get) %s ;; apply) cat ;; kustomize) %q \"$@\" ;; esac\n", get, fetched(t, lab.Kubectl))
	labtest.Check(t, lab.WriteScript(kubectl, script))
	return kubectl
}

// The lab has no old API server, so a stand-in for kubectl gives the version.
func TestDeployConfinesWhereTheClusterCan(t *testing.T) {
	deploy := func(get string, variables ...string) (string, error) {
		return makeWith(t, "deploy", append(variables, "KUBECTL="+printingKubectl(t, get))...)
	}
	for version, want := range map[string]bool{"v1.19.0": false, "v1.29.15+k3s1": false, "v1.30.4-eks-a737599": true} {
		fromMake, err := deploy(`echo '{"gitVersion": "` + version + `"}'`)
		labtest.Check(t, err)
		fromHelm, err := offline(t, fetched(t, lab.Helm), "template", deployDir, "--set", "image=a", "--kube-version", version)
		labtest.Check(t, err)
		for form, manifests := range map[string]string{"make": fromMake, "Helm": fromHelm} {
			contains(t, manifests, "kind: DaemonSet")
			if got := strings.Contains(manifests, "kind: ValidatingAdmissionPolicy"); got != want {
				t.Errorf("on %s, %s confines the agent: %v", version, form, got)
			}
			if strings.Contains(manifests, "--canary=on") != want || strings.Contains(manifests, "namespace: nodeagent-canary") != want {
				t.Errorf("on %s, %s should have the canary on: %v", version, form, want)
			}
		}
	}
	for variable, value := range map[string]string{"CANARY=on": "canary=on", "QUARANTINE=on": "quarantine=on"} {
		applied, err := deploy(`echo '{"gitVersion": "v1.29.15"}'`, variable)
		if contains(t, fmt.Sprint(err), "1.29 is too old", "needs Kubernetes 1.30"); applied != "" {
			t.Errorf("with %s it applies %s", variable, applied)
		}
		_, err = offline(t, fetched(t, lab.Helm), "template", deployDir, "--set", "image=a,"+value, "--kube-version", "v1.29.15")
		contains(t, fmt.Sprint(err), "needs Kubernetes 1.30")
	}
	for _, get := range []string{"false", "echo '<html>'"} {
		if applied, err := deploy(get); err == nil || applied != "" {
			t.Errorf("with no version it gives %v, and applies %s", err, applied)
		}
	}
}

func TestTheCanarysOptions(t *testing.T) {
	const off, never, pulls = "", `"imagePullPolicy":"Never"`, `"imagePullPolicy":"IfNotPresent"`
	for _, c := range []struct{ variable, values, want string }{
		{"CANARY=auto", `canary: auto`, never},
		{"CANARY=", `{canary: null, canaryPullPolicy: null}`, never},
		{"CANARY=off", `canary: off`, off},
		{"CANARY=off", `canary: "off"`, off},
		{"CONFINEMENT=off", `confinement: false`, off},
		{"CANARY_PULL_POLICY=IfNotPresent", `canaryPullPolicy: IfNotPresent`, pulls},
	} {
		fromMake, makeErr := makeWith(t, "manifests", c.variable)
		fromHelm, helmErr := chartWith(t, c.values)
		labtest.Check(t, errors.Join(makeErr, helmErr))
		for _, manifests := range []string{fromMake, fromHelm} {
			all, set := objects(t, manifests)
			template, installed := all["DaemonSet nodeagent-canary"]
			on := slices.Contains(set.Spec.Template.Spec.Containers[0].Args, "--canary=on")
			if on != installed || on != (c.want != off) || !strings.Contains(template, c.want) {
				t.Errorf("with %+v the canary is on: %v, and its template is %s", c, on, template)
			}
		}
	}
}

func TestChartTakesTheDocumentedConfig(t *testing.T) {
	_, defaults, _ := strings.Cut(string(read(t, "../../docs/configuration.md")), "```yaml\n")
	defaults, _, _ = strings.Cut(defaults, "```")
	asJSON, err := yaml.YAMLToJSON([]byte(defaults))
	labtest.Check(t, err)
	for config, want := range map[string]string{
		string(asJSON): "sandboxGrace",
		`{quarantine: {maxNodes: 3}, thresholds: null, rules: [{reason: A, pattern: 404}]}`: "maxNodes: 3",
	} {
		rendered, err := chartWith(t, "config: "+config)
		labtest.Check(t, err)
		contains(t, rendered, want)
	}
}

func TestAnOverlaysImageReachesTheCanarysPolicy(t *testing.T) {
	manifests, err := kustomize(t, `
resources: [deploy/kubernetes]
components: [deploy/components/canary, deploy/components/quarantine, deploy/components/move-pods]`+setImage)
	labtest.Check(t, err)
	all, set := objects(t, manifests)
	contains(t, all["Namespace nodeagent-canary"], `"nodeagent/canary-image":"registry.example/nodeagent:v1"`)
	contains(t, all["DaemonSet nodeagent-canary"], `"image":"registry.example/nodeagent:v1"`)
	pod := set.Spec.Template.Spec
	contains(t, fmt.Sprint(pod.Containers[0].Args, environment(pod)), "--canary=on", "--move-pods=on", "QUARANTINE:on")
}
