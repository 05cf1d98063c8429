//go:build linux

package systemd

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/nodeagent/nodeagent/internal/source"
	"github.com/nodeagent/nodeagent/pkg/cgroups"
	"github.com/nodeagent/nodeagent/pkg/systemd"
)

// A probe makes a slice, and so puts two lines in the host's journal.
const (
	probeEvery     = 5 * time.Minute
	suspectedEvery = time.Minute
)

func (s *Source) probeDue(f *facts) bool {
	every := probeEvery
	if failures := max(f.SliceFails.Ticks, f.ScopeRefused.Ticks); failures > 0 {
		// The first five failures are tried again at each poll, and later ones less often.
		every = min(time.Duration(max(1, failures-4))*source.Period, suspectedEvery) - time.Second
	} else if s.suspected.Load() || s.probeUnreadable != nil {
		every = suspectedEvery
	}
	return time.Since(s.probed) >= every
}

func (s *Source) probe(ctx context.Context, f *facts) {
	s.suspected.Store(false)
	s.probed, s.probeUnreadable = time.Now(), nil
	layout, err := cgroups.Detect(s.options.Cgroups)
	if err != nil {
		s.probeUnreadable = source.CgroupsUnreadable(err)
		return
	}
	report := s.bus.Probe(ctx, layout.SystemdDir())
	if ctx.Err() == nil {
		s.onProbe(report)
	}
	var sliceFailure, scopeRefusal string
	if err := report.Slice.Err; err != nil {
		switch unreachable := s.unreachable(err); {
		case unreachable != nil:
			s.probeUnreadable = unreachable
		case errors.Is(err, os.ErrNotExist):
			s.probeUnreadable = source.CgroupsUnreadable(err)
		default:
			sliceFailure = err.Error()
		}
	}
	if report.ScopeDelegate.Support == systemd.Unsupported {
		scopeRefusal = report.ScopeDelegate.Err.Error()
	}
	f.SliceFails.Extend(s.probed, sliceFailure)
	f.ScopeRefused.Extend(s.probed, scopeRefusal)
	f.SliceDelegate = string(report.SliceDelegate.Support)
}
