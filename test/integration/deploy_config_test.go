//go:build linux

package integration

import (
	"errors"
	"fmt"
	"maps"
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

var configFiles = map[string]string{
	"config.yaml": "# Costs $5, and \\n is no newline.\nruleFiles: [kernel.json]\n",
	"kernel.json": `{"plugin": "kmsg", "rules": [{"type": "temporary", "reason": "Oops", "pattern": "oops \\d+"}]}`,
}

// writeConfig lays out configFiles, and returns the config's path.
func writeConfig(t *testing.T) string {
	dir := t.TempDir()
	path := filepath.Join(dir, "our fleet.yaml")
	labtest.Check(t, errors.Join(os.WriteFile(path, []byte(configFiles["config.yaml"]), 0o600),
		os.WriteFile(dir+"/kernel.json", []byte(configFiles["kernel.json"]), 0o600)))
	return path
}

func configIn(t *testing.T, manifests string) map[string]string {
	all, _ := objects(t, manifests)
	var config corev1.ConfigMap
	labtest.Check(t, yaml.Unmarshal([]byte(all["ConfigMap nodeagent"]), &config))
	return config.Data
}

func TestManifestsHaveTheConfigAndItsRuleFiles(t *testing.T) {
	manifests, err := makeWith(t, "manifests", "CONFIG="+writeConfig(t), "NODEAGENT="+released)
	labtest.Check(t, err)
	if got := configIn(t, manifests); !maps.Equal(got, configFiles) {
		t.Errorf("the ConfigMap has %q", got)
	}
}

func TestABadConfigNeverReachesTheCluster(t *testing.T) {
	dir := t.TempDir()
	labtest.Check(t, errors.Join(os.WriteFile(dir+"/bad.yaml", []byte("thresholds:\n  onwers: 3\n"), 0o600),
		lab.WriteScript(dir+"/kubectl", "#!/bin/sh\ntouch "+dir+"/asked\n")))
	for file, want := range map[string]string{"bad.yaml": `bad.yaml:2: unknown key "onwers"`, "absent.yaml": "absent.yaml: no such file"} {
		_, err := makeWith(t, "deploy", "CONFIG="+dir+"/"+file, "NODEAGENT="+released, "KUBECTL="+dir+"/kubectl")
		contains(t, fmt.Sprint(err), want)
	}
	if _, err := os.Stat(dir + "/asked"); err == nil {
		t.Error("kubectl was run")
	}
}

// onConfiguredCluster gives the variables for a kubectl that finds every object, and prints what it is to apply.
func onConfiguredCluster(t *testing.T) []string {
	return []string{"IMAGE=a", "NODEAGENT=" + released, "CONFINEMENT=off", "KUBECTL=" + printingKubectl(t, `echo '{"gitVersion": "v1.29.15"}'`)}
}

func TestAConfigFromAPipeIsInstalledWhole(t *testing.T) {
	for _, name := range []string{"-", "/dev/stdin"} {
		const deploy = `echo 'clearAfter: 7m' | make -sC ../.. deploy "$@"`
		manifests, err := offline(t, "sh", append([]string{"-c", deploy, "sh", "CONFIG=" + name}, onConfiguredCluster(t)...)...)
		labtest.Check(t, err)
		if got := configIn(t, manifests)["config.yaml"]; got != "clearAfter: 7m\n" {
			t.Errorf("CONFIG=%s applies %q", name, got)
		}
	}
}

func TestAnEditedBaseIsStillTheConfig(t *testing.T) {
	deploy := t.TempDir()
	labtest.Check(t, os.CopyFS(deploy, os.DirFS(deployDir)))
	render := func(edit string, variables ...string) (string, error) {
		edited := strings.Replace(string(read(t, deployDir+"base/config.yaml")), "{}", edit, 1)
		labtest.Check(t, os.WriteFile(deploy+"/base/config.yaml", []byte(edited), 0o600))
		return offline(t, "env", slices.Concat(variables, onConfiguredCluster(t), []string{deploy + "/install.sh", "deploy"})...)
	}
	for edit, want := range map[string]string{"{}": "", "clearAfter: 7m": "clearAfter: 7m\n"} {
		manifests, err := render(edit)
		labtest.Check(t, err)
		if got := configIn(t, manifests)["config.yaml"]; got != want {
			t.Errorf("with %s in the base, it applies %q", edit, got)
		}
	}
	_, err := render("claerAfter: 7m")
	contains(t, fmt.Sprint(err), "has been edited", `unknown key "claerAfter"`)
	_, err = render("clearAfter: 7m", "CONFIG="+writeConfig(t))
	contains(t, fmt.Sprint(err), "are two configs")
}
