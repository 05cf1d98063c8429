// Package kubeletlog turns the kubelet's log, in old klog, structured klog or
// JSON, into typed records.
//
// Do not trust the text of a record: pods can get their own text into the kubelet's log.
package kubeletlog

import (
	"strings"
	"time"
)

// A Format is one of the ways that a kubelet writes its log.
type Format string

// The formats. A kubelet that logs in the Structured format still writes some lines as Klog.
const (
	Klog       Format = "klog"
	Structured Format = "structured"
	JSON       Format = "json"
)

// A Pod identifies the pod that a record is about. Fields that the record does not give are empty.
type Pod struct{ Namespace, Name, UID string }

// A Record is one entry in the kubelet's log.
type Record struct {
	Format Format
	// Severity is 'I', 'W', 'E' or 'F', or zero if the header was cut off.
	Severity byte
	// Time is the kubelet's own timestamp. klog gives neither the year nor the zone, so its times are in the year
	// 0, in UTC.
	Time time.Time
	// PID is the kubelet's process ID, if the record has a klog header.
	PID string
	// Source is the file that logged, such as "pod_workers.go".
	Source string
	// Message is the log message. For a Klog record that is the whole text, except that a sync error is split into
	// SyncMessage, Err and Pod in every format.
	Message string
	// Err is the error, with one level of quoting removed. For a logged event it is the event's message, and for a failed probe its output.
	Err string
	Pod Pod
}

// SyncMessage is the Message that the kubelet logs when it fails to sync a pod.
const SyncMessage = "Error syncing pod, skipping"

// IsSyncError reports whether the record says that a pod's sync failed. Crash
// loops and failed pulls are sync errors too.
func (r Record) IsSyncError() bool { return r.Message == SyncMessage }

// Parse reads one record, which a Joiner may have made of several lines. It
// reports false if the text is neither a JSON record nor starts with a klog header.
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

// ParseFragment reads a record without its header, such as one that was pasted into a bug report.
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
