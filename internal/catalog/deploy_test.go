package catalog

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// TestTheManifestsListTheCataloguesConditions fails when a list in deploy/ or in the manual drifts.
func TestTheManifestsListTheCataloguesConditions(t *testing.T) {
	var all, stopping []string
	handOver := []string{string(RemediationNeeded)}
	for _, c := range Conditions() {
		all = append(all, string(c.Type))
		if c.StopsNewPods {
			stopping = append(stopping, string(c.Type))
		}
	}
	for _, list := range []struct {
		file, pattern string
		want          []string
	}{
		{"deploy/components/confinement/policy.yaml", `'(\w+Problem|RemediationNeeded)'`, slices.Concat(all, handOver)},
		{"deploy/components/monitoring/alerts.yaml", `(?:type=~?"|\|)(\w+Problem)`, all},
		{"deploy/examples/machinehealthcheck.yaml", `\{type: (\w+)`, handOver},
		{"deploy/examples/nodehealthcheck.yaml", `\{type: (\w+)`, handOver},
		{"deploy/examples/nodereadinessrule.yaml", `\{type: (\w+Problem)`, stopping},
		{"deploy/examples/karpenter.sh", `eq .type "(\w+)"`, handOver},
		{"deploy/examples/kured.yaml", `type==\\"(\w+)`, handOver},
		{"docs/detection.md", "\\| `(\\w+Problem)` \\|", all},
	} {
		content, err := os.ReadFile(filepath.Join("../..", list.file))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, match := range regexp.MustCompile(list.pattern).FindAllStringSubmatch(string(content), -1) {
			got = append(got, match[1])
		}
		slices.Sort(got)
		if want := slices.Sorted(slices.Values(list.want)); !slices.Equal(slices.Compact(got), want) {
			t.Errorf("%s has %v, want %v", list.file, got, want)
		}
	}
}
