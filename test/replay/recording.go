// Package replay keeps the evidence that an agent saw during each fault of a real node.
// Its test plays each recording through the engine and every remedy. 'make record' makes them again.
package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// Extension ends the name of a recording. The file is lines of JSON: a Header, and then one line a tick.
const Extension = ".jsonl.zst"

// A Header says when the lab made the fault and fixed it, by the node's clock.
type Header struct {
	Made time.Time
	// Fixed is zero where the agent cured the fault itself.
	Fixed time.Time `json:",omitzero"`
}

// A Recording runs from the start of an agent, just before the fault, until the node has recovered.
type Recording struct {
	Header
	Ticks []Tick
}

// A Tick is what the engine was given once.
type Tick struct {
	// AgentStarted changes where another agent has taken over the node.
	AgentStarted time.Time
	Evidence     evidence.Evidence
}

// A storedTick leaves out the fields of the evidence that are the same as at the last tick.
type storedTick struct {
	AgentStarted time.Time
	Evidence     map[string]json.RawMessage
}

// Save writes a recording of the lines that an agent built with the tag "record" has written.
func Save(path string, header Header, lines []byte) error {
	var content bytes.Buffer
	out := json.NewEncoder(&content)
	if err := out.Encode(header); err != nil {
		return err
	}
	var last map[string]json.RawMessage
	for line := range bytes.Lines(lines) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // The agent was still writing it.
		}
		var tick storedTick
		if err := json.Unmarshal(line, &tick); err != nil {
			return err
		}
		whole := maps.Clone(tick.Evidence)
		maps.DeleteFunc(tick.Evidence, func(name string, value json.RawMessage) bool { return bytes.Equal(value, last[name]) })
		last = whole
		if err := out.Encode(tick); err != nil {
			return err
		}
	}
	if last == nil {
		return errors.New("the agent has recorded no tick")
	}
	// A tick of a busy node is longer than gzip's window, so gzip would not find what it shares with the last.
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	if err != nil {
		return err
	}
	return os.WriteFile(path, packer.EncodeAll(content.Bytes(), nil), 0o644)
}

// Load reads a recording. It fails on a field that evidence.Evidence no longer has.
func Load(path string) (r Recording, err error) {
	file, err := os.Open(path)
	if err != nil {
		return r, err
	}
	defer file.Close()
	content, err := zstd.NewReader(file)
	if err != nil {
		return r, err
	}
	defer content.Close()
	lines := json.NewDecoder(content)
	if err := lines.Decode(&r.Header); err != nil {
		return r, fmt.Errorf("%s: %w", path, err)
	}
	var e evidence.Evidence
	for lines.More() {
		var tick storedTick
		if err := lines.Decode(&tick); err != nil {
			return r, fmt.Errorf("%s: %w", path, err)
		}
		if err := tick.apply(&e); err != nil {
			return r, fmt.Errorf("%s does not fit evidence.Evidence (%w): run 'make record' to record it again", path, err)
		}
		r.Ticks = append(r.Ticks, Tick{tick.AgentStarted, e})
	}
	return r, nil
}

// apply turns the evidence of the last tick into this one's.
func (t storedTick) apply(e *evidence.Evidence) error {
	for name, value := range t.Evidence {
		field := reflect.ValueOf(e).Elem().FieldByName(name)
		if !field.IsValid() {
			return fmt.Errorf("unknown field %q", name)
		}
		field.SetZero() // Decoding would otherwise write into the maps and slices of the last tick.
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(field.Addr().Interface()); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
