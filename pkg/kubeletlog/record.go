// Package kubeletlog turns the kubelet's log, in old klog, structured klog or
// JSON, into typed records.
//
// A record is only as true as its source: pods can put text in that log.
package kubeletlog

import (
	"strings"
	"time"
)

// A Format is one of the ways that a kubelet writes its log.
type Format string

// A structured kubelet still writes some lines as Klog.
const (
	Klog       Format = "klog"
	Structured Format = "structured"
	JSON       Format = "json"
)

// A Pod is named as fully as the record allows.
type Pod struct{ Namespace, Name, UID string }

// A Record is one thing that the kubelet said.
type Record struct {
	Format Format
	// Severity is 'I', 'W', 'E' or 'F', or zero if the header was cut off.
	Severity byte
	// Time is the kubelet's own stamp. klog gives neither year nor zone, so
	// its stamps are in the year 0, in UTC.
	Time time.Time
	// PID is the kubelet's, where a klog header gives it.
	PID string
	// Source is the file that logged, such as "pod_workers.go".
	Source string
	// Message is the whole text of a Klog record, but for a sync error, which
	// is split in every format: see SyncMessage.
	Message string
	// Err is the error, unquoted once. For a logged event it is the message.
	Err string
	Pod Pod
}

// SyncMessage is the Message of a failure to bring a pod to its wanted state.
const SyncMessage = "Error syncing pod, skipping"

// IsSyncError reports whether the record says that a pod's sync failed. Crash
// loops and failed pulls are sync errors too.
func (r Record) IsSyncError() bool { return r.Message == SyncMessage }

// Parse reads one record, which a Joiner may have made of several lines. It
// reports false if the text does not start as a record does.
func Parse(text string) (Record, bool) {
	if strings.HasPrefix(text, "{") {
		return parseJSON(text)
	}
	record, body, ok := parseHeader(text)
	if !ok {
		return Record{}, false
	}
	record.parseBody(body)
	return record, true
}

// ParseFragment reads a record that has lost its header, as pasted ones do.
func ParseFragment(text string) Record {
	var record Record
	record.parseBody(text)
	return record
}

func (r *Record) parseBody(body string) {
	if r.parseStructured(body) {
		return
	}
	r.Format, r.Message = Klog, body
	// Error syncing pod UID ("NAME_NAMESPACE(UID)"), skipping: ERROR
	if rest, ok := strings.CutPrefix(body, "Error syncing pod "); ok {
		if pod, err, ok := strings.Cut(rest, ", skipping: "); ok {
			uid, long, _ := strings.Cut(pod, " ")
			r.Message, r.Err, r.Pod = SyncMessage, err, parsePod(strings.TrimSuffix(strings.TrimPrefix(long, `("`), `")`))
			r.Pod.UID = uid
		}
	}
}

// parsePod reads "NAMESPACE/NAME" or "NAME_NAMESPACE(UID)".
func parsePod(text string) Pod {
	if namespace, name, ok := strings.Cut(text, "/"); ok {
		return Pod{Namespace: namespace, Name: name}
	}
	text, uid, _ := strings.Cut(text, "(")
	name, namespace, _ := strings.Cut(text, "_")
	return Pod{Namespace: namespace, Name: name, UID: strings.TrimSuffix(uid, ")")}
}
