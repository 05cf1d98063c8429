package kubeletlog

import (
	"cmp"
	"encoding/json"
	"errors"
	"path"
	"strings"
	"time"
)

type jsonRecord struct {
	Stamp   float64 `json:"ts"`
	Caller  string  `json:"caller"`
	Message string  `json:"msg"`
	// Errors alone have no verbosity.
	Verbosity *int    `json:"v"`
	Err       string  `json:"err"`
	Pod       jsonPod `json:"pod"`
	UID       string  `json:"podUID"`
	Object    jsonPod `json:"object"`
	Kind      string  `json:"kind"`
	Event     string  `json:"message"`
}

// A jsonPod is an object with a name and a namespace, or a string.
type jsonPod Pod

func (p *jsonPod) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*p = jsonPod(parsePod(text))
	} else {
		_ = json.Unmarshal(data, (*Pod)(p)) // Any other value names no pod.
	}
	return nil
}

func parseJSON(text string) (Record, bool) {
	var j jsonRecord
	err := json.Unmarshal([]byte(text), &j)
	// A field of another type is left out, and the rest is good.
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped || j.Message == "" || j.Stamp == 0 {
		return Record{}, false
	}
	source, _, _ := strings.Cut(j.Caller, ":")
	r := Record{Format: JSON, Severity: 'I', Message: strings.TrimSuffix(j.Message, "\n"), Err: j.Err, Pod: Pod(j.Pod)}
	if source != "" {
		r.Source = path.Base(source)
	}
	if j.Verbosity == nil {
		r.Severity = 'E'
	}
	if j.Stamp < 1e11 { // Seconds, where the kubelet writes milliseconds.
		j.Stamp *= 1000
	}
	r.Time = time.UnixMicro(int64(j.Stamp * 1000)).UTC()
	r.Pod.UID = cmp.Or(j.UID, r.Pod.UID)
	switch {
	case r.Message == eventMessage:
		r.Err = j.Event
		if j.Kind == "Pod" {
			r.Pod = Pod(j.Object)
		}
	case strings.HasPrefix(r.Message, "Error syncing pod "):
		old := ParseFragment(r.Message)
		r.Message, r.Err, r.Pod = old.Message, old.Err, old.Pod
	}
	return r, true
}
