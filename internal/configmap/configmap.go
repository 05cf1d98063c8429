// Package configmap reads the agent's config from a file or from a ConfigMap's
// manifest, and writes it as such a manifest.
package configmap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeagent/nodeagent/internal/config"
	"github.com/nodeagent/nodeagent/internal/text"
)

const (
	// configKey is the file that the DaemonSet gives the agent as --config.
	configKey = "config.yaml"
	// mountPath is where the DaemonSet mounts the ConfigMap.
	mountPath = "/etc/nodeagent/"
	// maxData is the API server's limit on a ConfigMap.
	maxData = 1 << 20
	// maxInput leaves room for indentation, and for the copy that kubectl keeps in an annotation.
	maxInput = 4 * maxData
)

type manifest struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name        string            `yaml:"name"`
		Namespace   string            `yaml:"namespace"`
		Labels      map[string]string `yaml:"labels,omitempty"`
		Annotations map[string]string `yaml:"annotations,omitempty"`
	} `yaml:"metadata"`
	Data map[string]string `yaml:"data"`
}

// An Input is a config that has loaded.
type Input struct {
	// Name is the input's name in a message.
	Name   string
	Config config.Config

	manifest manifest
	// folder holds the rule files of a config that is no ConfigMap.
	folder string
}

// Load reads a config or a ConfigMap from the file at name, or from stdin if that is "-".
func Load(name string, stdin io.Reader) (Input, error) {
	in := Input{Name: name}
	source, regular := stdin, false
	if name == "-" {
		in.Name = "the standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return in, fmt.Errorf("%w: name a config file, or the agent's ConfigMap", err)
		}
		defer file.Close()
		info, err := file.Stat()
		source, regular = file, err == nil && info.Mode().IsRegular()
	}
	content, err := readText(source)
	if err != nil {
		return in, fmt.Errorf("%s: %w", in.Name, err)
	}
	if regexp.MustCompile(`(?m)(^|[{,]\s*)["']?kind["']?: *["']?ConfigMap\b`).Match(content) {
		return in, in.loadManifest(content)
	}
	in.manifest.Data = map[string]string{configKey: string(content)}
	if !regular { // A pipe cannot be read again, and has no folder.
		return in, in.loadData(func(string) string { return in.Name })
	}
	in.folder = filepath.Dir(name)
	in.Config, err = config.Load(name)
	return in, err
}

func readText(source io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(text.Decode(source), maxInput+1))
	if len(content) > maxInput {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxData>>20)
	}
	return content, err
}

func (in *Input) loadManifest(content []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	if err := decoder.Decode(&in.manifest); err != nil {
		return fmt.Errorf("%s is no valid ConfigMap: %s", in.Name, text.Quote(err.Error()))
	}
	var next any
	if err := decoder.Decode(&next); next != nil || err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s has a second document: give the agent's ConfigMap alone", in.Name)
	}
	if _, found := in.manifest.Data[configKey]; !found {
		return fmt.Errorf("%s has no %s in its data: give the agent's ConfigMap alone", in.Name, configKey)
	}
	return in.loadData(func(key string) string { return in.Name + ": " + key })
}

// loadData lays the data out as the kubelet would, and loads it. An error names each file by nameOf.
func (in *Input) loadData(nameOf func(key string) string) error {
	dir, err := os.MkdirTemp("", "nodeagent-config-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var names []string
	// In this order no key comes after one that it begins with.
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(in.manifest.Data))) {
		if len(validation.IsConfigMapKey(key)) > 0 {
			return fmt.Errorf("%s: %q cannot be a ConfigMap's key: use letters, digits, dots, - and _", in.Name, key)
		}
		content := in.manifest.Data[key]
		if key == configKey {
			for ruleFile := range in.manifest.Data { // It may be named by its path in the pod.
				content = strings.ReplaceAll(content, mountPath+ruleFile, ruleFile)
			}
		}
		if err := os.WriteFile(filepath.Join(dir, key), []byte(content), 0o600); err != nil {
			return err
		}
		names = append(names, filepath.Join(dir, key), nameOf(key))
	}
	if in.Config, err = config.Load(filepath.Join(dir, configKey)); err != nil {
		return errors.New(strings.NewReplacer(append(names, dir+string(filepath.Separator), "")...).Replace(err.Error()))
	}
	return nil
}

// WriteManifest prints the agent's ConfigMap, with the config and its rule files.
func (in Input) WriteManifest(w io.Writer) error {
	m := in.manifest
	m.APIVersion, m.Kind, m.Metadata.Name, m.Metadata.Namespace = "v1", "ConfigMap", "nodeagent", "nodeagent"
	delete(m.Metadata.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
	if in.folder != "" {
		if err := in.addRuleFiles(m.Data); err != nil {
			return err
		}
	}
	size := 0
	for _, content := range m.Data {
		size += len(content)
	}
	if size > maxData {
		return fmt.Errorf("%s and its rule files are over a ConfigMap's limit of %d MiB: shorten them", in.Name, maxData>>20)
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(m), encoder.Close())
}

func (in Input) addRuleFiles(data map[string]string) error {
	var named struct {
		RuleFiles []string `yaml:"ruleFiles"`
	}
	// Of the configs that load, only a rule file of node-problem-detector's can fail here, and it names no others.
	_ = yaml.Unmarshal([]byte(data[configKey]), &named)
	for _, name := range named.RuleFiles {
		key := filepath.Clean(name)
		if key == configKey || len(validation.IsConfigMapKey(key)) > 0 {
			return fmt.Errorf("%s: ruleFiles: %q cannot go in a ConfigMap: put it beside the config, "+
				"and name it with no folder, in letters, digits, dots, - and _", in.Name, name)
		}
		file, err := os.Open(filepath.Join(in.folder, key))
		if err != nil {
			return err
		}
		content, err := readText(file)
		if err = errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		data[key] = string(content)
	}
	return nil
}
