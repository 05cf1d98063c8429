package logformat

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
)

// seeJSON reads the JSON that starts on this line, to its end. It reports false if the line starts none.
func (t *Reader) seeJSON(line string) bool {
	if strings.HasPrefix(line, `data: {"`) { // journalctl's json-sse
		line = line[len("data: "):]
	}
	if line == "" || strings.IndexByte("{[\"\x1e \t", line[0]) < 0 {
		return false
	}
	start := strings.TrimLeft(line, " \t\x1e") // journalctl's json-seq starts each record with 0x1e.
	quoted := t.joiner.Open() || t.embedded.InDescription() || t.InQuote || t.last.identifier != ""
	switch {
	case t.store.damaged > 0 && strings.HasPrefix(start, `"`):
		return true // A member of a broken object has lost the fields that say whose it is.
	case !StartsJSON(start), strings.HasPrefix(start, kubeletJSON), quoted && (line[0] == ' ' || line[0] == '\t'):
		return false
	}
	t.last = prefix{}
	if t.seeJournalJSON(start) {
		return true
	}
	for first := true; StartsJSON(start); first = false {
		began, records := t.lines.number, t.store.records
		decoder := NewDecoder(t.lines, start)
		sawMessage, err := t.readValues(decoder)
		if err == nil {
			// A runtime's own line in JSON is not a store's record, so the caller reads it as a plain line.
			ownLine := first && t.lines.number == began && t.store.records == records && startsAsLogrus(start)
			return !ownLine
		}
		if sawMessage || t.store.records > 0 {
			t.store.damage(t.lines.number)
		} else if first && t.lines.number == began {
			return false
		}
		if t.lines.number == began {
			return true
		}
		// The line that broke the value may be a good one, after a record that was cut off.
		if start = strings.TrimLeft(decoder.LatestLine(), " \t\x1e"); !StartsJSON(start) {
			t.see(decoder.LatestLine(), t.lines.whole())
		}
	}
	return true
}

// seeJournalJSON reads a line of 'journalctl -o json' at once. Going through its many fields token by token takes three times as long.
func (t *Reader) seeJournalJSON(line string) bool {
	var entry struct {
		Message    json.RawMessage `json:"MESSAGE"`
		Realtime   string          `json:"__REALTIME_TIMESTAMP"`
		Host       string          `json:"_HOSTNAME"`
		Unit       string          `json:"_SYSTEMD_UNIT"`
		Identifier string          `json:"SYSLOG_IDENTIFIER"`
		LineBreak  string          `json:"_LINE_BREAK"`
	}
	if t.lines.unfinished || !strings.Contains(line, `"__CURSOR"`) || json.Unmarshal([]byte(line), &entry) != nil {
		return false
	}
	r := storedRecord{at: parseStoreTime(entry.Realtime), line: t.line, leftOut: string(entry.Message) == "null"}
	if entry.Message == nil || r.at.IsZero() {
		return false
	}
	r.values[messageField], r.values[hostField], r.values[lineBreakField] = scalar(entry.Message), entry.Host, entry.LineBreak
	r.values[unitField], r.values[identifierField] = entry.Unit, entry.Identifier
	t.addStored(r)
	return true
}

// kubeletJSON starts each line of a kubelet that logs in JSON.
const kubeletJSON = `{"ts":`

// StartsJSON reports whether a line starts a JSON object, or an array of objects, arrays or strings.
func StartsJSON(line string) bool {
	if line == "" || line[0] != '{' && line[0] != '[' {
		return false
	}
	rest := strings.TrimLeft(line[1:], " \t")
	return rest == "" || rest[0] == '"' || line[0] == '[' && (rest[0] == '{' || rest[0] == '[')
}

// readValues reads one value, and any others that follow it on its last line.
func (t *Reader) readValues(decoder Decoder) (sawMessage bool, err error) {
	w := jsonWalker{Reader: t, Decoder: decoder}
	for {
		if err := w.value(storedRecord{}, 0); err != nil {
			return w.sawMessage, err
		}
		if !w.MoreOnLine() || !w.atOpening() {
			return w.sawMessage, nil
		}
	}
}

// readWrapped reads a message that is itself a record in JSON, and reports whether it was one.
func (t *Reader) readWrapped(message string, outer storedRecord) bool {
	message = strings.TrimLeft(message, " ")
	if !strings.HasPrefix(message, "{") || strings.HasPrefix(message, kubeletJSON) {
		return false
	}
	w := jsonWalker{Reader: t, Decoder: newDecoder(strings.NewReader(message), &feeder{}), wrapped: true}
	before := t.store.records
	outer.depth++
	_ = w.value(outer, 0) // What is not JSON is a plain message.
	return t.store.records > before
}

// A jsonWalker finds the records in JSON of any size and shape, token by token.
type jsonWalker struct {
	*Reader
	Decoder
	// wrapped means that the JSON is another record's message, and has that record's line number.
	wrapped    bool
	sawMessage bool
	// holder is the object whose rows are being kept until its labels come.
	holder *jsonObject
}

var errJSONTooDeep = errors.New("it is nested too deeply")

func (w *jsonWalker) token(depth int) (json.Token, error) {
	const mostDepth = 100
	if depth > mostDepth {
		return nil, errJSONTooDeep
	}
	return w.Token()
}

func (w *jsonWalker) atOpening() bool {
	var next [1]byte
	_, _ = w.decoder.Buffered().Read(next[:]) // More has put a byte there.
	return next[0] == '{' || next[0] == '['
}

func (w *jsonWalker) setMessage(r *storedRecord, name fieldName, message string) {
	w.sawMessage = true
	if r.set(name, message); !w.wrapped && r.ranks[messageField] == name.rank {
		r.line = w.lines.number
	}
}

func (w *jsonWalker) value(outer storedRecord, depth int) error {
	token, err := w.token(depth)
	switch token {
	case json.Delim('{'):
		o := jsonObject{storedRecord: outer.inner()}
		if err = w.object(&o, depth+1); err == nil {
			w.finish(&o)
		}
	case json.Delim('['):
		err = w.array(outer, depth+1)
	}
	return err
}

// A jsonObject gathers the members that may make it a record.
type jsonObject struct {
	storedRecord
	// own holds the members that a kubelet which logs in JSON writes.
	own map[string]json.RawMessage
	// A cell of a row from CloudWatch Logs Insights is {"field": NAME, "value": VALUE}.
	cellName, cellValue string
	cellLine            int
	// held are the rows that came before its labels did.
	held      []storedRecord
	heldBytes int
	labelled  bool
}

func (w *jsonWalker) finish(o *jsonObject) {
	if o.own["ts"] != nil && o.own["msg"] != nil {
		stamp := o.own["ts"]
		delete(o.own, "ts")
		others, _ := json.Marshal(o.own) // The decoder has checked each value.
		o.ranks[messageField], o.values[podField] = 0, ""
		w.setMessage(&o.storedRecord, fieldName{messageField, 1}, kubeletJSON+string(stamp)+","+string(others[1:]))
	}
	if o.isRecord() {
		w.addStored(o.storedRecord)
	}
}

// object reads an object, and then the rows that waited for its labels.
func (w *jsonWalker) object(o *jsonObject, depth int) error {
	err := w.members(o, depth)
	w.release(o)
	return err
}

// addRow keeps the rows of a Loki stream whose "values" have been put before its labels, up to a limit.
func (w *jsonWalker) addRow(row storedRecord) {
	const perRow = 256
	o := w.holder
	if o == nil {
		w.addStored(row)
		return
	}
	o.held = append(o.held, row)
	if o.heldBytes += perRow + len(row.values[messageField]); o.heldBytes > MaxValue {
		w.release(o)
	}
}

func (w *jsonWalker) release(o *jsonObject) {
	for _, row := range o.held {
		labelled := o.inner()
		labelled.values[messageField], labelled.at, labelled.line = row.values[messageField], row.at, row.line
		w.addStored(labelled)
	}
	o.held, o.heldBytes = nil, 0
}

// members reads an object, from after its opening brace.
func (w *jsonWalker) members(o *jsonObject, depth int) error {
	for w.More() {
		token, err := w.token(depth)
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if err := w.member(o, key, depth); err != nil {
			return err
		}
	}
	_, err := w.token(depth)
	return err
}

func (w *jsonWalker) member(o *jsonObject, key string, depth int) error {
	name, known := fieldNames()[strings.ReplaceAll(key, ".", "_")]
	own := slices.Contains([]string{"ts", "caller", "msg", "v", "err", "pod", "podUID", "object", "kind", "message"}, key)
	switch key {
	case "labels", "stream", "fields", "_source", "kubernetes", "systemd", "t", "u":
		o.labelled = true
		return w.mergeInto(o, depth)
	case "values":
		if !o.labelled && w.holder == nil {
			w.holder = o
			defer func() { w.holder = nil }()
		}
	case "structured", "log_processed":
		// Collectors put a pod's own JSON here, in which it can claim to be anything.
		_, err := w.Raw()
		return err
	}
	if !known && !own && key != "field" && key != "value" && !o.hasMessage() {
		return w.value(o.storedRecord, depth)
	}
	raw, err := w.Raw()
	if own {
		if o.own == nil {
			o.own = map[string]json.RawMessage{}
		}
		o.own[key] = raw
	}
	switch {
	case err != nil:
		w.sawMessage = w.sawMessage || known && name.field == messageField
	case key == "field":
		o.cellName = scalar(raw)
	case key == "value":
		o.cellValue, o.cellLine = scalar(raw), w.lines.number
	case known && name.field == messageField:
		o.leftOut = key == "MESSAGE" && string(raw) == "null"
		w.setMessage(&o.storedRecord, name, scalar(raw))
	case known:
		o.set(name, scalar(raw))
	}
	return err
}

// mergeInto reads an object of labels as if its members were the record's own.
func (w *jsonWalker) mergeInto(o *jsonObject, depth int) error {
	token, err := w.token(depth)
	switch token {
	case json.Delim('{'):
		return w.members(o, depth+1)
	case json.Delim('['):
		return w.array(o.storedRecord, depth+1)
	}
	return err
}

// array reads an array, from after its opening bracket. Besides records it may
// be a list of lines, Loki's ["TIME", "LINE"], or a row of cells.
func (w *jsonWalker) array(outer storedRecord, depth int) error {
	row := outer.inner()
	for i := 0; w.More(); i++ {
		token, err := w.token(depth)
		switch token {
		case json.Delim('{'):
			err = w.element(&row, outer, depth+1)
		case json.Delim('['):
			err = w.array(outer, depth+1)
		}
		if err != nil {
			return err
		}
		switch text, isText := token.(string); {
		case !isText:
		case depth == 1:
			line := outer.inner()
			w.setMessage(&line, fieldName{messageField, 1}, text)
			w.addStored(line)
		case i == 0:
			row.set(fieldName{timeField, 1}, text)
		case i == 1 && row.ranks[timeField] != 0:
			w.setMessage(&row, fieldName{messageField, 1}, text)
		}
	}
	if _, err := w.token(depth); err != nil {
		return err
	}
	if row.isRecord() {
		w.addRow(row)
	}
	return nil
}

func (w *jsonWalker) element(row *storedRecord, outer storedRecord, depth int) error {
	o := jsonObject{storedRecord: outer.inner()}
	if err := w.object(&o, depth); err != nil {
		return err
	}
	switch name, isCell := fieldNames()[strings.ReplaceAll(o.cellName, ".", "_")]; {
	case !isCell:
		w.finish(&o)
	case name.field == messageField:
		if w.setMessage(row, name, o.cellValue); !w.wrapped {
			row.line = o.cellLine
		}
	default:
		row.set(name, o.cellValue)
	}
	return nil
}

// scalar gives a field's value as text. The journal gives one that would not
// print as an array of bytes, and one that is repeated as an array of values.
func scalar(raw json.RawMessage) string {
	var (
		text    string
		numbers []uint8
		values  []json.RawMessage
	)
	switch {
	case raw[0] == '"' && bytes.IndexByte(raw, '\\') < 0:
		return string(raw[1 : len(raw)-1])
	case raw[0] == '"':
		_ = json.Unmarshal(raw, &text) // The decoder has checked it.
		return text
	case raw[0] >= '0' && raw[0] <= '9':
		if number, err := strconv.ParseFloat(string(raw), 64); err == nil && bytes.ContainsAny(raw, "eE") {
			return strconv.FormatFloat(number, 'f', 0, 64)
		}
		return string(raw)
	case raw[0] != '[':
		return ""
	case json.Unmarshal(raw, &numbers) == nil:
		return string(numbers)
	case json.Unmarshal(raw, &values) == nil && values[0][0] == '"':
		return scalar(values[0])
	default:
		return ""
	}
}
