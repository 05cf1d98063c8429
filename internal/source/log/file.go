//go:build linux

package log

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

// fileBacklog is how many bytes from a log file's end are read at the start.
const fileBacklog = 1 << 20

// A fileReader feeds a Source from a kubelet that logs to a file.
type fileReader struct {
	source *Source
	path   string
	file   *os.File
	reader *bufio.Reader
	offset int64
	// line holds the start of a line whose end has not been written.
	line    []byte
	started bool
	run     string
}

func (r *fileReader) close() {
	if r.file != nil {
		_ = r.file.Close()
		r.file = nil
	}
}

func (r *fileReader) poll(ctx context.Context) error {
	live := func(line string) { r.see(line, time.Now()) }
	named, err := os.Stat(r.path)
	if r.file != nil {
		// What was written before a rotation comes first.
		if err := r.drain(ctx, live); err != nil {
			return err
		}
		if open, _ := r.file.Stat(); err == nil && os.SameFile(open, named) && open.Size() >= r.offset {
			return nil
		}
	}
	if err != nil {
		return err
	}
	r.close()
	if r.file, err = os.Open(r.path); err != nil {
		return err
	}
	r.reader, r.offset, r.line = bufio.NewReaderSize(r.file, 64<<10), 0, nil
	if r.started {
		return r.drain(ctx, live)
	}
	r.started = true
	return r.readBacklog(ctx, named)
}

// readBacklog dates the lines back from the file's last change, since their
// own stamps have no zone.
func (r *fileReader) readBacklog(ctx context.Context, info os.FileInfo) (err error) {
	if r.offset, err = r.file.Seek(max(0, info.Size()-fileBacklog), io.SeekStart); err != nil {
		return err
	}
	cut := r.offset > 0
	var lines []string
	var last, stamp time.Time
	err = r.drain(ctx, func(line string) {
		if record, ok := kubeletlog.Parse(line); ok {
			last = record.Time
		}
		if !cut {
			lines = append(lines, line)
		}
		cut = false
	})
	for _, line := range lines {
		if record, ok := kubeletlog.Parse(line); ok {
			stamp = record.Time
		}
		age := time.Since(info.ModTime()) + last.Sub(stamp)
		if dated := !stamp.IsZero() && !stamp.After(last); dated && age < r.source.lookback {
			r.see(line, time.Now().Add(-age))
		}
	}
	return err
}

func (r *fileReader) drain(ctx context.Context, see func(string)) error {
	for ctx.Err() == nil {
		part, err := r.reader.ReadSlice('\n')
		r.offset += int64(len(part))
		r.line = append(r.line, part[:min(len(part), kubeletlog.MaxRecord-len(r.line))]...)
		switch {
		case err == nil:
			see(strings.TrimSuffix(string(r.line), "\n"))
			r.line = r.line[:0]
			r.source.progress()
		case errors.Is(err, io.EOF):
			return nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
	return nil
}

func (r *fileReader) see(line string, at time.Time) {
	r.source.rules.See("", "kubelet", true, line, at)
	// A line inside a record that is still open is quoted text, and its PID says nothing of the kubelet.
	if record, ok := kubeletlog.Parse(line); ok && !r.source.stream.Open() && "pid "+record.PID != r.run {
		r.run = "pid " + record.PID
		r.source.enter(r.run, at)
	}
	r.source.stream.Add(line, at)
}
