package objects

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeagent/nodeagent/internal/logformat"
)

// A yamlDocument is split by its indentation, since the parser would hold a whole list in memory.
type yamlDocument struct {
	// margin is the indentation of its keys, and dash that of the dashes of its items, or -1.
	margin, dash int
	keys         []string
	inItems      bool
	// whole gathers its lines but for the items, and item those of the latest item.
	whole, item yamlObject
}

type yamlObject struct {
	line     int
	text     []byte
	kind     string
	tooLarge bool
}

// add takes a line. depth is the indentation of the object's own keys.
func (o *yamlObject) add(line string, depth int) {
	if len(line) > depth && strings.HasPrefix(line[depth:], "kind: ") && strings.Trim(line[:depth], " ") == "" {
		kind, _, _ := strings.Cut(line[depth+len("kind: "):], "#")
		o.kind = strings.Trim(kind, `"' `+"\t")
	}
	if o.tooLarge = o.tooLarge || len(o.text)+len(line) > logformat.MaxValue; !o.tooLarge {
		o.text = append(append(o.text, line...), '\n')
	}
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

// yamlKey is empty unless the text starts with a field's name.
func yamlKey(text string) string {
	end := strings.IndexFunc(text, func(c rune) bool { return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') })
	if end <= 0 || text[0] < 'a' || text[end] != ':' || len(text) > end+1 && text[end+1] != ' ' {
		return ""
	}
	return text[:end]
}

// startsObject knows the first keys of objects, whether those are sorted or not.
func startsObject(key string) bool {
	return slices.Contains([]string{"apiVersion", "kind", "items", "metadata", "action"}, key)
}

// startYAML reports whether the line starts an object or a list of them.
func (t *Reader) startYAML(line string) bool {
	margin := indentOf(line)
	first, isItem := strings.CutPrefix(line[margin:], "- ")
	key := yamlKey(first)
	quoted := margin > 0 && (t.InDescription() || t.sawLog)
	if key == "" || quoted || !startsObject(key) && !namedAsYAML(t.file.Name) {
		return false
	}
	t.EndDescription()
	t.outcome.Skipped = otherObjects
	t.yaml = &yamlDocument{margin: margin, dash: -1, inItems: isItem, whole: yamlObject{line: t.line()}}
	return t.continueYAML(line)
}

// continueYAML reports false for the first line that is not of the document.
func (t *Reader) continueYAML(line string) bool {
	d, indent := t.yaml, indentOf(line)
	rest := line[indent:]
	empty := strings.TrimSpace(rest) == "" || rest[0] == '#'
	isDash := rest == "-" || strings.HasPrefix(rest, "- ")
	switch key := yamlKey(rest); {
	case empty:
	case d.inItems && isDash && indent >= d.margin && (d.dash < 0 || indent == d.dash):
		t.addYAML(&d.item, true)
		d.dash, d.item.line = indent, t.line()
		line = line[:indent] + " " + line[indent+1:]
	case indent > d.margin, indent == d.margin && isDash:
	case rest[0] == '\t' && (d.inItems || isKnownKind(d.whole.kind)):
		t.failObject(t.line(), errTab)
		t.yaml = nil
		return false
	case indent < d.margin || key == "" || slices.Contains(d.keys, key) || len(d.keys) > 100:
		// A key comes again where two outputs were put in one file.
		t.endYAML()
		return false
	default:
		t.addYAML(&d.item, true)
		d.keys, d.inItems = append(d.keys, key), key == "items"
		if d.inItems && strings.Contains(rest, "{") {
			t.failObject(t.line(), errors.New("its items are not one under the other, as kubectl prints them"))
		}
	}
	object, depth := &d.whole, d.margin
	if d.inItems && d.dash >= 0 {
		object, depth = &d.item, d.dash+len("- ")
	}
	object.add(line, depth)
	object.tooLarge = object.tooLarge || t.log.Lines().Unfinished()
	return true
}

func (t *Reader) endYAML() {
	d := t.yaml
	if d == nil {
		return
	}
	t.yaml = nil
	t.addYAML(&d.item, true)
	isList := slices.Contains(d.keys, "items")
	switch {
	case !isList:
		t.addYAML(&d.whole, false)
	case d.whole.kind == "" && d.dash >= 0 && d.keys[0] == "apiVersion" && t.Count > 0:
		// kubectl prints a list's kind after its items.
		t.failObject(t.line(), errors.New("the list is cut off"))
	}
}

// addYAML adds an object, and empties it for the next.
func (t *Reader) addYAML(o *yamlObject, inList bool) {
	defer func() { *o = yamlObject{text: o.text[:0]} }()
	// Most of a bundle is of other kinds, or is no object at all, and need not be parsed.
	mayBeKnown := isKnownKind(o.kind) || o.kind == "" && inList
	if len(o.text) == 0 || !mayBeKnown {
		return
	}
	var document yaml.Node
	var object []byte
	err := errObjectTooLarge
	if !o.tooLarge && !tooManyValues(o.text) {
		err = yaml.Unmarshal(o.text, &document)
	}
	if err == nil && len(document.Content) > 0 {
		object, err = appendJSON(nil, document.Content[0])
	}
	switch {
	case err == nil:
		t.addObject(object, o.line, inList)
	case o.kind != "" || strings.Contains(string(o.text), " uid: "):
		t.failObject(o.line, err)
	}
}

// appendJSON refuses aliases, by which a few lines can stand for gigabytes. kubectl prints none.
func appendJSON(out []byte, node *yaml.Node) (_ []byte, err error) {
	switch node.Kind {
	case yaml.AliasNode:
		return nil, errors.New("it has a YAML alias: save it again with 'kubectl get -o yaml'")
	case yaml.MappingNode, yaml.SequenceNode:
		brackets, separators := "[]", ",,"
		if node.Kind == yaml.MappingNode {
			brackets, separators = "{}", ",:"
		}
		out = append(out, brackets[0])
		for i, child := range node.Content {
			if i > 0 {
				out = append(out, separators[i%2])
			}
			if node.Kind == yaml.MappingNode && i%2 == 0 {
				out = appendString(out, child.Value)
			} else if out, err = appendJSON(out, child); err != nil {
				return nil, err
			}
		}
		return append(out, brackets[1]), nil
	default:
		tag := node.ShortTag()
		if tag == "!!null" {
			return append(out, "null"...), nil
		}
		// This leaves the True of a condition a string, even where it has lost its quotes.
		if (tag == "!!int" || tag == "!!float" || tag == "!!bool") && json.Valid([]byte(node.Value)) {
			return append(out, node.Value...), nil
		}
		return appendString(out, node.Value), nil
	}
}

func appendString(out []byte, value string) []byte {
	quoted, _ := json.Marshal(value) // Marshalling a string cannot fail.
	return append(out, quoted...)
}
