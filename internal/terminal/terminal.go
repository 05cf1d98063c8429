// Package terminal formats text for people to read. It escapes everything that it prints, so text from a log or
// a pod cannot send control codes to the terminal.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/text"
)

// A Style is an ANSI attribute.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Bad    Style = "1;31"
	Good   Style = "32"
	Unsure Style = "33"
)

// A Printer writes to a terminal, or to a pipe with no colour and no wrapping.
type Printer struct {
	Out    io.Writer
	Colour bool
	// Width is zero for no wrapping.
	Width int
}

// New returns a Printer for out. It honours NO_COLOR, TERM=dumb and COLUMNS.
func New(out io.Writer) *Printer {
	p := &Printer{Out: out}
	if fd, ok := terminalFD(out); ok {
		p.Colour = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && enableColour(fd)
		p.Width, _, _ = term.GetSize(fd)
	}
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		p.Width = columns
	}
	p.Width = min(p.Width, 120)
	return p
}

func terminalFD(w io.Writer) (int, bool) {
	file, ok := w.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// Clear empties a terminal's screen, and reports whether it could.
func (p *Printer) Clear() bool {
	if p.Colour {
		_, _ = io.WriteString(p.Out, "\x1b[H\x1b[2J")
	}
	return p.Colour
}

func (p *Printer) paint(style Style, s string) string {
	if !p.Colour || style == Plain || s == "" {
		return s
	}
	return "\x1b[" + string(style) + "m" + s + "\x1b[0m"
}

// Blank prints an empty line.
func (p *Printer) Blank() { _, _ = fmt.Fprintln(p.Out) }

// Line prints a paragraph.
func (p *Printer) Line(style Style, indent int, s string) {
	for _, line := range wrap(text.Escape(s), p.widthAfter(indent)) {
		_, _ = fmt.Fprintln(p.Out, strings.Repeat(" ", indent)+p.paint(style, line))
	}
}

// Field prints labelled paragraphs, with the label above them in a narrow window.
func (p *Printer) Field(label string, values ...string) {
	const indent, column, narrow = 2, 12, 60
	if len(values) == 0 || values[0] == "" {
		return
	}
	if p.Width > 0 && p.Width < narrow {
		p.Line(Bold, indent, label)
		for _, value := range values {
			p.Line(Plain, 2*indent, value)
		}
		return
	}
	margin := strings.Repeat(" ", indent) + p.paint(Bold, label) + strings.Repeat(" ", max(1, column-indent-len(label)))
	for _, value := range values {
		for _, line := range wrap(text.Escape(value), p.widthAfter(column)) {
			_, _ = fmt.Fprintln(p.Out, margin+line)
			margin = strings.Repeat(" ", column)
		}
	}
}

// widthAfter returns the columns left after an indent, or zero for no wrapping.
func (p *Printer) widthAfter(indent int) int {
	if p.Width == 0 {
		return 0
	}
	return max(10, p.Width-indent)
}

func wrap(s string, width int) (lines []string) {
	for runes := []rune(s); width > 0 && len(runes) > width; s = string(runes) {
		at := width
		for at > 0 && runes[at] != ' ' {
			at--
		}
		if at == 0 {
			lines, runes = append(lines, string(runes[:width])), runes[width:]
		} else {
			lines, runes = append(lines, string(runes[:at])), runes[at+1:]
		}
	}
	return append(lines, s)
}

// A Cell is one value in a table.
type Cell struct {
	Text  string
	Style Style
}

// Table prints the rows in aligned columns. The last column wraps, and goes on a line of its own if the window
// is too narrow.
func (p *Printer) Table(rows [][]Cell) {
	const gap, minLastWidth = 2, 24
	var widths []int
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(text.Escape(cell.Text))+gap)
		}
	}
	total := 0
	for _, width := range widths {
		total += width
	}
	for _, row := range rows {
		var margin strings.Builder
		var plain []string
		for i, cell := range row[:len(row)-1] {
			escaped := text.Escape(cell.Text)
			plain = append(plain, cell.Text)
			margin.WriteString(p.paint(cell.Style, escaped) + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(escaped)))
		}
		last := row[len(row)-1]
		if p.Width > 0 && p.Width-total < minLastWidth {
			p.Line(row[min(1, len(row)-1)].Style, 0, strings.Join(plain, "  "))
			if last.Text != "" {
				p.Line(last.Style, gap, last.Text)
			}
			continue
		}
		start := margin.String()
		for _, line := range wrap(text.Escape(last.Text), p.widthAfter(total)) {
			_, _ = fmt.Fprintln(p.Out, strings.TrimRight(start+p.paint(last.Style, line), " "))
			start = strings.Repeat(" ", total)
		}
	}
}

// StyleOf returns the style for a condition's status.
func StyleOf(status engine.Status) Style {
	return map[engine.Status]Style{engine.True: Bad, engine.False: Good, engine.Unknown: Unsure}[status]
}

// Finding prints a finding under a heading. when, unless it is empty, is printed as the first field.
func (p *Printer) Finding(f engine.Finding, when string) {
	style, heading := Unsure, string(f.Reason)
	if f.Condition != "" {
		style, heading = Bad, heading+" ("+string(f.Condition)+")"
	}
	p.Line(style, 0, heading)
	p.Field("When", when)
	p.Field("What", f.Message)
	p.Field("Pods", text.List(f.Pods, 10))
	p.Field("Evidence", f.Evidence...)
	if f.Cause == "" {
		p.Field("Advice", f.Advice)
	}
}
