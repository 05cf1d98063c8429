package engine

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

// fillEveryField gives each field a value of its own, so that one which is added later is tested too.
func fillEveryField(t *testing.T, value reflect.Value, next *int) {
	switch *next++; {
	case value.Type() == reflect.TypeFor[time.Time]():
		value.Set(reflect.ValueOf(time.Unix(int64(*next), 5).In(time.FixedZone("", *next*60))))
	case value.Kind() == reflect.Struct:
		for _, field := range value.Fields() {
			fillEveryField(t, field, next)
		}
	case value.Kind() == reflect.String:
		value.SetString(fmt.Sprint("\xff", *next))
	case value.Kind() == reflect.Bool:
		value.SetBool(true)
	case value.CanInt():
		value.SetInt(int64(*next))
	case value.CanUint():
		value.SetUint(uint64(*next))
	default:
		t.Fatalf("teach Pack, and this test, a %s", value.Type())
	}
}

func TestPackingATimelineLosesNothing(t *testing.T) {
	var full, empty evidence.Series
	fillEveryField(t, reflect.ValueOf(&full).Elem(), new(0))
	later := full
	later.Lines++
	timeline := NewTimeline(&Settings{})
	timeline.series[full.Key()], timeline.series[empty.Key()] = []*evidence.Series{&full, &later}, []*evidence.Series{&empty}
	timeline.count, timeline.episodes = 3, []*episode{{lines: 7}}
	var packer Packer
	for range 2 {
		if got := packer.Pack(timeline).Unpack(); !reflect.DeepEqual(got, timeline) {
			t.Errorf("got %+v, want %+v: is each field in fieldsOf?", *got.series[full.Key()][0], full)
		}
	}
}
