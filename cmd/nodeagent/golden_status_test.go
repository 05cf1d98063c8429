package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// A clusterFixture is a file of testdata/golden/status-*.yaml.
type clusterFixture struct {
	// Commands are run besides the plain ones.
	Commands []string `json:"commands"`
	// Forbidden names the resources that the user may not read.
	Forbidden []string          `json:"forbidden"`
	Objects   []json.RawMessage `json:"objects"`
}

// readCluster fills in a fixture, which can use the templates of objects.tmpl.
func readCluster(t *testing.T, file string) (c clusterFixture) {
	templates, err := template.New(filepath.Base(file)).Option("missingkey=zero").Funcs(template.FuncMap{
		"ago": func(age string) (string, error) {
			d, err := time.ParseDuration(age)
			return goldenTime.Add(-d).Format(time.RFC3339), err
		},
		"uid": uidOf,
		"of": func(pairs ...string) map[string]string {
			values := map[string]string{}
			for _, pair := range pairs {
				key, value, _ := strings.Cut(pair, "=")
				values[key] = value
			}
			return values
		},
	}).ParseFiles(file, "testdata/golden/objects.tmpl")
	var filled strings.Builder
	if err == nil {
		err = templates.Execute(&filled, nil)
	}
	if err == nil {
		err = yaml.UnmarshalStrict([]byte(filled.String()), &c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

var listKinds = map[string]string{"nodes": "Node", "pods": "Pod", "events": "Event", "leases": "Lease", "configmaps": "ConfigMap"}

// ServeHTTP lists and gets the objects, at a time that stands still.
func (c clusterFixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Date", goldenTime.Format(http.TimeFormat))
	w.Header().Set("Content-Type", "application/json")
	folder, last := path.Split(r.URL.Path)
	if slices.Contains(c.Forbidden, last) {
		http.Error(w, "forbidden", http.StatusForbidden)
		return
	}
	selector, _ := labels.Parse(r.URL.Query().Get("labelSelector")) // The client has checked it.
	var items []string
	for _, raw := range c.Objects {
		var o metav1.PartialObjectMetadata
		_ = json.Unmarshal(raw, &o) // An object with no kind is in no list.
		resource := strings.ToLower(o.Kind) + "s"
		inScope := !strings.Contains(folder, "/namespaces/") || strings.Contains(folder, "/namespaces/"+o.Namespace+"/")
		if path.Base(folder) == resource && last == o.Name {
			_, _ = w.Write(raw)
			return
		}
		if last == resource && inScope && selector.Matches(labels.Set(o.Labels)) {
			items = append(items, string(raw))
		}
	}
	version := map[bool]string{false: "v1", true: "coordination.k8s.io/v1"}[last == "leases"]
	_, _ = fmt.Fprintf(w, `{"apiVersion": %q, "kind": "%sList", "items": [%s]}`, version, listKinds[last], strings.Join(items, ","))
}

// conclusions leaves out NodeNotReady, which status gives as a doubt.
func conclusions(t *testing.T, command string) (lines []string) {
	output, _ := exec.CommandContext(t.Context(), *program, strings.Fields(command+" -o json")...).Output() // A finding is an exit code.
	var report struct {
		Findings []struct{ Reason, Node, Object string }
	}
	if err := json.Unmarshal(output, &report); err != nil {
		t.Fatal(command, err)
	}
	for _, f := range report.Findings {
		if f.Reason != "NodeNotReady" {
			lines = append(lines, cmp.Or(f.Object, f.Node)+" "+f.Reason)
		}
	}
	slices.Sort(lines)
	return lines
}

func TestGoldenStatus(t *testing.T) {
	files, err := filepath.Glob("testdata/golden/status-*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatal("no fixtures", err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".yaml")
		t.Run(name, func(t *testing.T) {
			s := newTranscript(t, name)
			cluster := readCluster(t, file)
			server := httptest.NewServer(cluster)
			defer server.Close()
			flags := " --kubeconfig=" + os.DevNull + " --server=" + server.URL
			s.steady = func(output string) string { return strings.ReplaceAll(output, flags, "") }
			for _, command := range append([]string{"status", "status -o json"}, cluster.Commands...) {
				s.run(command + flags)
			}
			if len(cluster.Forbidden) > 0 {
				return
			}
			list, _ := json.Marshal(cluster.Objects) // They were JSON a moment ago.
			s.write("saved.json", `{"apiVersion": "v1", "kind": "List", "items": `+string(list)+"}")
			live, saved := conclusions(t, "status"+flags), conclusions(t, "analyze "+filepath.Join(s.dir, "saved.json"))
			if !slices.Equal(live, saved) {
				t.Errorf("status finds %q, and analyze finds %q in the same objects", live, saved)
			}
		})
	}
}
