//go:build linux && !record

package agent

import "github.com/nodeagent/nodeagent/internal/evidence"

// record does nothing in a released agent. The lab's recorder is in record.go.
func (*Agent) record(evidence.Evidence) {}
