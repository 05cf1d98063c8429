package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A document knows on which line each of a file's values is.
type document struct {
	name string
	root yaml.Node
}

// A place is a value in a document, or the nearest thing that holds it.
type place struct {
	file, path string
	node       *yaml.Node
	found      bool
}

func index(i int) string { return strconv.Itoa(i) }

func (d document) at(keys ...string) place {
	p := place{file: d.name, node: &d.root, found: len(d.root.Content) > 0}
	if p.found {
		p.node = d.root.Content[0]
	}
	for _, key := range keys {
		p = p.child(key)
	}
	return p
}

func (p place) child(key string) place {
	next := place{file: p.file, path: strings.TrimPrefix(p.path+"."+key, "."), node: p.node}
	items := p.node.Content
	if i, err := strconv.Atoi(key); err == nil {
		if next.path = p.path + "[" + key + "]"; p.found && i < len(items) {
			next.node, next.found = items[i], true
		}
		return next
	}
	for i := 0; p.found && i+1 < len(items); i += 2 {
		if items[i].Value == key {
			next.node, next.found = items[i+1], true
		}
	}
	return next
}

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s: %w", p.file, max(1, p.node.Line), p.path, fmt.Errorf(format, args...))
}

// positive refuses a number or a duration, at key or just under it, that is
// not above zero.
func (d document) positive(key string) error {
	section := d.at(key)
	values := []place{section}
	for i := 0; section.found && section.node.Kind == yaml.MappingNode && i < len(section.node.Content); i += 2 {
		values = append(values, section.child(section.node.Content[i].Value))
	}
	for _, value := range values {
		var number float64
		var duration time.Duration
		switch {
		case !value.found || value.node.Tag == "!!null":
		case value.node.Decode(&number) == nil && number < 1:
			return value.errorf("%s is too small: give 1 or more", value.node.Value)
		case value.node.Decode(&duration) == nil && (duration <= 0 || duration > 365*24*time.Hour):
			return value.errorf("%s is out of range: give more than nothing, and less than a year", value.node.Value)
		}
	}
	return nil
}
