package objects

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/nodeagent/nodeagent/internal/logformat"
)

// startsJSONObjects tells a Kubernetes object, or an array of them, from a log's record by its first key.
func (t *Reader) startsJSONObjects(line string) bool {
	const near = 2048
	firstKey := func(text string) string {
		key, _, _ := strings.Cut(strings.TrimLeft(text, "[{\" \t\r\n"), `"`)
		return key
	}
	start := line[:min(len(line), near)]
	if key := firstKey(start); key != "" && !startsObject(key) {
		return false
	}
	start += strings.ReplaceAll(string(t.log.Lines().Peek(near)), "\u00a0", " ")
	versioned := strings.Contains(start, `"apiVersion"`) || strings.Contains(start, `"resourceVersion"`)
	return startsObject(firstKey(start)) && versioned && !strings.Contains(start, `"audit.k8s.io/`)
}

// readJSONObjects reads the objects that start on this line, to their end. It reports false if the line starts none.
func (t *Reader) readJSONObjects(line string) bool {
	start := strings.TrimLeft(line, " \t")
	if !logformat.StartsJSON(start) || t.InDescription() || !t.startsJSONObjects(start) {
		return false
	}
	t.outcome.Skipped = otherObjects
	r := jsonObjectReader{t, logformat.NewDecoder(t.log.Lines(), start)}
	for more := true; more; more = r.MoreOnLine() {
		if err := r.value(); err != nil {
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				err = errors.New("it is cut off")
			}
			// Nothing shows where the broken value ends.
			t.failObject(t.line(), err)
			t.stopped = true
			t.seeDumpMark(r.LatestLine())
			break
		}
	}
	return true
}

// A jsonObjectReader holds one item of a list at a time.
type jsonObjectReader struct {
	*Reader
	logformat.Decoder
}

// value reads an object, a list, or an array of objects.
func (r jsonObjectReader) value() error {
	line := r.line()
	opening, err := r.Token()
	if err != nil {
		return err
	}
	if opening == json.Delim('[') {
		return r.items()
	}
	fields, size := map[string]json.RawMessage{}, 0
	for r.More() {
		token, err := r.Token()
		if err != nil {
			return err
		}
		if token == "items" {
			if err := r.list(); err != nil {
				return err
			}
			continue
		}
		key, _ := token.(string)
		if fields[key], err = r.Raw(); err != nil {
			return err
		}
		if size += len(key) + len(fields[key]); size > logformat.MaxValue {
			return errObjectTooLarge
		}
	}
	if _, err := r.Token(); err != nil {
		return err
	}
	object, err := json.Marshal(fields)
	r.addObject(object, line, false)
	return err
}

// list reads the value of "items", which is null in an empty list.
func (r jsonObjectReader) list() error {
	switch opening, err := r.Token(); {
	case err != nil || opening == nil:
		return err
	case opening != json.Delim('['):
		return errors.New("its items are no list")
	}
	return r.items()
}

func (r jsonObjectReader) items() error {
	for r.More() && !r.stopped {
		item, err := r.Raw()
		if err != nil {
			return err
		}
		r.addObject(item, r.line()-bytes.Count(item, []byte{'\n'}), true)
	}
	_, err := r.Token()
	return err
}
