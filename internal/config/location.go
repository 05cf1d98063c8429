package config

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// A location is where a value is in a parsed file, so that an error can give its line. If the file lacks the
// value, node is its nearest ancestor.
type location struct {
	file, path string
	node       *yaml.Node
	found      bool
}

// topOf returns the location of a parsed file's outermost value.
func topOf(file string, root *yaml.Node) location {
	if len(root.Content) == 0 {
		return location{file: file, node: root}
	}
	return location{file: file, node: root.Content[0], found: true}
}

func index(i int) string { return strconv.Itoa(i) }

// at returns the location that the keys lead to from l. A number is an index into a list.
func (l location) at(keys ...string) location {
	for _, key := range keys {
		l = l.child(key)
	}
	return l
}

func (l location) child(key string) location {
	next := location{file: l.file, path: strings.TrimPrefix(l.path+"."+key, "."), node: l.node}
	items := l.node.Content
	if i, err := strconv.Atoi(key); err == nil {
		if next.path = l.path + "[" + key + "]"; l.found && i < len(items) {
			next.node, next.found = items[i], true
		}
		return next
	}
	for i := 0; l.found && i+1 < len(items); i += 2 {
		if items[i].Value == key {
			next.node, next.found = items[i+1], true
		}
	}
	return next
}

func (l location) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s: %w", l.file, max(1, l.node.Line), l.path, fmt.Errorf(format, args...))
}

// checkRange rejects an integer below 1, and a duration that is not positive or is over a year. It recurses
// into the fields of a struct, and allows zero in those that are tagged omitempty.
func (l location) checkRange(value reflect.Value) error {
	const year = 365 * 24 * time.Hour
	switch duration := time.Duration(0); {
	case value.Kind() == reflect.Struct:
		for field, inner := range value.Fields() {
			key, optional := strings.CutSuffix(field.Tag.Get("yaml"), ",omitempty")
			if optional && inner.IsZero() {
				continue
			}
			if err := l.child(key).checkRange(inner); err != nil {
				return err
			}
		}
	case value.Kind() == reflect.Int && value.Int() < 1:
		return l.errorf("%d is too small: give 1 or more", value.Int())
	case value.Type() == reflect.TypeOf(duration):
		if duration = time.Duration(value.Int()); duration <= 0 || duration > year {
			return l.errorf("%s is out of range: give a duration above zero and at most a year", duration)
		}
	}
	return nil
}
