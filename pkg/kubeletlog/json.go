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
	Timestamp float64 `json:"ts"`
	Caller    string  `json:"caller"`
	Message   string  `json:"msg"`
	// Verbosity is missing only from errors.
	Verbosity *int    `json:"v"`
	Err       string  `json:"err"`
	Pod       jsonPod `json:"pod"`
	UID       string  `json:"podUID"`
	Object    jsonPod `json:"object"`
	Kind      string  `json:"kind"`
	Event     string  `json:"message"`
	Output    string  `json:"output"`
}

// A jsonPod is a pod reference, which the kubelet logs either as a string or as an object with a name and a
// namespace.
type jsonPod Pod

func (p *jsonPod) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*p = jsonPod(parsePod(text))
	} else {
		_ = json.Unmarshal(data, (*Pod)(p)) // A value of any other type leaves the pod empty.
	}
	return nil
}

func parseJSON(text string) (Record, bool) {
	var j jsonRecord
	err := json.Unmarshal([]byte(text), &j)
	// Unmarshal skips a field of an unexpected type and still fills the others, so that error is ignored.
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped || j.Message == "" || j.Timestamp == 0 {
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
	if j.Timestamp < 1e11 { // The kubelet writes milliseconds, but a value this small must be in seconds.
		j.Timestamp *= 1000
	}
	r.Time = time.UnixMicro(int64(j.Timestamp * 1000)).UTC()
	r.Pod.UID = cmp.Or(j.UID, r.Pod.UID)
	switch {
	case r.Message == eventMessage:
		r.Err = j.Event
		if j.Kind == "Pod" {
			r.Pod = Pod(j.Object)
		}
	case r.Message == refusalMessage:
		r.Err = cmp.Or(r.Err, j.Event)
	case r.Message == probeMessage:
		r.Err = cmp.Or(r.Err, j.Output)
	case strings.HasPrefix(r.Message, "Error syncing pod "):
		old := ParseFragment(r.Message)
		r.Message, r.Err, r.Pod = old.Message, old.Err, old.Pod
	}
	return r, true
}
