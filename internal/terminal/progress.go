package terminal

import (
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/nodeagent/nodeagent/internal/text"
)

// Progress keeps one line up to date on a terminal. Elsewhere it is silent.
type Progress struct {
	out   io.Writer
	width int
	next  time.Time
	shown bool
}

// NewProgress returns a Progress that shows nothing for the first 300 ms, so that quick work does not flicker.
func NewProgress(out io.Writer) *Progress {
	p := &Progress{out: out, next: time.Now().Add(300 * time.Millisecond)}
	if fd, ok := terminalFD(out); ok {
		if p.width, _, _ = term.GetSize(fd); p.width == 0 {
			p.width = 80
		}
	}
	return p
}

// Show says what is being done. With a total above zero it draws a bar.
func (p *Progress) Show(what string, done, total int64) {
	if p.width == 0 || time.Now().Before(p.next) {
		return
	}
	p.next, p.shown = time.Now().Add(100*time.Millisecond), true
	if total > 0 {
		const cells = 20
		done = min(done, total)
		what = fmt.Sprintf("[%-*s] %3d%% %s", cells, strings.Repeat("=", int(cells*done/total)), 100*done/total, what)
	}
	_, _ = fmt.Fprintf(p.out, "\r%-*.*s", p.width-1, p.width-1, text.Escape(what))
}

// Done erases the line.
func (p *Progress) Done() {
	if p.shown {
		_, _ = fmt.Fprintf(p.out, "\r%*s\r", p.width-1, "")
		p.shown = false
	}
}
