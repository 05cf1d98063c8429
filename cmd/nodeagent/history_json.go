package main

import (
	"bufio"
	"fmt"

	"github.com/nodeagent/nodeagent/internal/history"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// historyJSON prints one object, with an incident on each line. The writer keeps its first error for Flush.
type historyJSON struct {
	out   *bufio.Writer
	begun bool
}

func (h *historyJSON) add(records []history.Record) {
	for _, r := range records {
		separator := ",\n"
		if !h.begun {
			separator, h.begun = "{\"incidents\": [\n", true
		}
		_, _ = h.out.WriteString(separator + remedy.Encode(r))
	}
}

func (h *historyJSON) finish(r *history.Reader) error {
	if !h.begun {
		_, _ = h.out.WriteString(`{"incidents": [`)
	}
	_, err := fmt.Fprintf(h.out, "\n],\n\"since\": %s,\n\"totals\": %s,\n\"full\": %s,\n\"unread\": %s\n}\n", remedy.Encode(r.Since),
		remedy.Encode(r.Tally.Totals()), remedy.Encode(append([]string{}, r.Full...)), remedy.Encode(append([]string{}, r.Unread...)))
	return err
}
