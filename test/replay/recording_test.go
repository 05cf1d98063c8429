package replay

import (
	"path/filepath"
	"strings"
	"testing"
)

func saveAndLoad(t *testing.T, lines string) (Recording, error) {
	path := filepath.Join(t.TempDir(), "fault"+Extension)
	if err := Save(path, Header{}, []byte(lines)); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestEachTickComesBackWhole(t *testing.T) {
	r, err := saveAndLoad(t, `{"Evidence":{"Kubelet":{"Unit":"k"},"Cgroups":{"Present":{"a":true}}}}
{"Evidence":{"Kubelet":{"Unit":"k"},"Cgroups":{"Present":{"b":true}}}}
{"Evidence":{"Kube`)
	if err != nil || len(r.Ticks) != 2 {
		t.Fatalf("got %d ticks, and %v", len(r.Ticks), err)
	}
	for i, uid := range []string{"a", "b"} {
		if e := r.Ticks[i].Evidence; e.Kubelet.Unit != "k" || len(e.Cgroups.Present) != 1 || !e.Cgroups.Present[uid] {
			t.Errorf("tick %d has %+v and %v", i, e.Kubelet, e.Cgroups.Present)
		}
	}
}

func TestARenamedFieldSaysToRecordAgain(t *testing.T) {
	for _, fields := range []string{`{"Renamed":{}}`, `{"Pods":{"All":[{"Renamed":false}]}}`} {
		_, err := saveAndLoad(t, `{"Evidence":`+fields+"}\n")
		if err == nil || !strings.Contains(err.Error(), `"Renamed"`) || !strings.Contains(err.Error(), "make record") {
			t.Errorf("%s gives %v", fields, err)
		}
	}
}
