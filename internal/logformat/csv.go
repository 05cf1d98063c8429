package logformat

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// A csvLayout says what is in the columns of a table that a log store exported.
type csvLayout struct {
	separator rune
	// names has a rank of zero for a column of no interest.
	names []fieldName
	// labels is the column in which Grafana puts a line's labels as JSON, or -1.
	labels int
}

// seeCSV reads the rest of the file, if this line is the header of a table of log lines.
func (t *Reader) seeCSV(line string) bool {
	const mostTitleLines = 10
	if t.lines.number > mostTitleLines || t.store.records > 0 || t.sawHeader {
		return false
	}
	for _, separator := range ",;\t|" {
		if count := strings.Count(line, string(separator)); count > MaxCells || count == 0 && separator != ',' {
			continue
		}
		if layout, ok := t.layoutOf(line, separator); ok {
			t.readRows(layout)
			return true
		}
	}
	return false
}

func (t *Reader) layoutOf(header string, separator rune) (csvLayout, bool) {
	r := csv.NewReader(strings.NewReader(header))
	r.Comma, r.TrimLeadingSpace = separator, separator != '\t'
	columns, _ := r.Read() // A line that is no CSV has no columns.
	layout := csvLayout{separator: separator, labels: -1}
	var has [fieldCount]bool
	for i, column := range columns {
		column = strings.ReplaceAll(strings.TrimSpace(column), ".", "_")
		name, known := fieldNames()[column]
		if !known && column != "UNIT" {
			name, known = fieldNames()[strings.ToLower(column)]
		}
		if strings.EqualFold(column, "labels") {
			layout.labels = i
		}
		layout.names = append(layout.names, name)
		has[name.field] = has[name.field] || known
	}
	return layout, has[messageField] && (has[timeField] || has[unitField] || has[hostField] || slices.Contains(columns, "_raw"))
}

func (t *Reader) readRows(layout csvLayout) {
	header := t.lines.number
	feed := &feeder{lines: t.lines, separator: string(layout.separator)}
	rows := csv.NewReader(feed)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = layout.separator, -1, true
	// Tables with tabs are seldom quoted, and log lines are full of quotation marks.
	rows.LazyQuotes = layout.separator == '\t'
	for {
		feed.taken, feed.separators = 0, 0
		cells, err := rows.Read()
		switch {
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			t.store.damage(t.lines.number)
		default:
			r := t.recordOf(layout, cells, func(column int) int {
				line, _ := rows.FieldPos(column)
				return header + line
			})
			// A blank row, or the end of a code fence, is not damage.
			if r.hasMessage() {
				t.addStored(r)
			} else if strings.Trim(strings.Join(cells, ""), " `") != "" {
				t.store.damage(t.lines.number)
			}
		}
	}
}

func (t *Reader) recordOf(layout csvLayout, cells []string, lineOf func(column int) int) (r storedRecord) {
	for i, cell := range cells[:min(len(cells), len(layout.names))] {
		switch name := layout.names[i]; {
		case i == layout.labels:
			var labels map[string]string
			_ = json.Unmarshal([]byte(cell), &labels) // Labels in another form tell nothing.
			for label, value := range labels {
				if name, known := fieldNames()[label]; known && name.field != messageField {
					r.set(name, value)
				}
			}
		case name.rank == 0:
		case name.field != messageField:
			r.set(name, strings.TrimSpace(cell))
		default:
			if r.set(name, cell); r.ranks[messageField] == name.rank {
				r.line = lineOf(i)
			}
		}
	}
	return r
}
