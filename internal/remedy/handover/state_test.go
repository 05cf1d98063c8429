package handover

import (
	"os"
	"strings"
	"testing"
)

// Every later release must open this annotation whole.
func TestStateOfVersion1Opens(t *testing.T) {
	content, err := os.ReadFile("testdata/v1/annotation.json")
	if want := strings.TrimSpace(string(content)); err != nil || Decode(want).Encode() != want {
		t.Errorf("got %+v, %v", Decode(want), err)
	}
}

func TestADamagedStateIsNone(t *testing.T) {
	for _, value := range []string{"", "{", `{"boot":"0f8e","time":7}`} {
		if got := Decode(value).Encode(); got != "" {
			t.Errorf("%q gives %s", value, got)
		}
	}
}
