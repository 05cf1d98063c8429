//go:build linux

package main

import (
	"cmp"
	"fmt"
	"html"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/test/faults"
)

// The timeline's measures, in pixels.
const (
	labelsWidth = 330
	barsWidth   = 480
	barHeight   = 14
	rowHeight   = 2*barHeight + 14
	topMargin   = 50
)

// shownFor leaves a minute after the last fix.
const shownFor = seconds((faults.Longest + time.Minute) / time.Second)

// across is how far from the left edge a moment is drawn.
func across(at seconds) int { return labelsWidth + int(min(at, shownFor)*barsWidth/shownFor) }

// A phase is a stretch of a bar.
type phase struct{ name, colour string }

// The colours differ in lightness too, for readers who cannot tell red from green.
var (
	unnoticed = phase{"swallows pods", "#b2182b"}
	fenced    = phase{"fenced", "#f4c066"}
	working   = phase{"working again", "#92c5de"}
)

// timeline draws, as SVG, each fault that both passes have made and that the agent fences.
func (r results) timeline() string {
	var body strings.Builder
	y := topMargin
	for _, f := range faults.All() {
		alone, wasWatched := r[watching.name][f.Key]
		healed := r[healing.name][f.Key]
		if !wasWatched || healed.Fenced == 0 && healed.Cured == 0 {
			continue
		}
		label(&body, 8, y+barHeight+4, "start", strings.ReplaceAll(f.Title, "`", ""))
		bar(&body, y, "Kubernetes alone", alone.KubernetesFenced, alone.Fixed, alone.Hit)
		bar(&body, y+barHeight+2, "nodeagent", healed.Fenced, healed.workingAt(alone.Fixed), healed.Hit)
		y += rowHeight
	}
	for i, p := range []phase{unnoticed, fenced, working} {
		fmt.Fprintf(&body, `<rect x="%d" y="8" width="12" height="12" fill="%s"/>`+"\n", labelsWidth+i*130, p.colour)
		label(&body, labelsWidth+i*130+17, 18, "start", p.name)
	}
	for at := seconds(0); at <= shownFor; at += 60 {
		label(&body, across(at), topMargin-8, "middle", fmt.Sprint(int(at), " s"))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, across(shownFor)+90, y, &body)
}

// workingAt is when the node would have worked again with a person's fix at that time. A pass that records
// fixes sooner, which is no merit of the agent's.
func (o outcome) workingAt(fixed seconds) seconds {
	if o.Cured > 0 {
		return cmp.Or(o.Released, o.Cured)
	}
	return fixed + max(0, o.Released-o.Fixed)
}

func bar(svg *strings.Builder, y int, who string, fencedAt, workingAt seconds, hit int) {
	label(svg, labelsWidth-6, y+barHeight-3, "end", who)
	// Each phase is drawn to the end, over the one before.
	from := func(at seconds, p phase) {
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n",
			across(at), y, across(shownFor)-across(at), barHeight, p.colour)
	}
	if from(0, unnoticed); fencedAt > 0 {
		from(fencedAt, fenced)
	}
	from(workingAt, working)
	label(svg, across(shownFor)+6, y+barHeight-3, "start", fmt.Sprint("pods hit: ", hit))
}

func label(svg *strings.Builder, x, y int, anchor, text string) {
	fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(text))
}
