package logmatch

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

func TestPodBeforeUIDAgreesWithItsExpression(t *testing.T) {
	form := regexp.MustCompile(`(` + nameForm + `)_(` + namespaceForm + `)\((` + uidForm + `)\)`)
	nearly := `[-a1._ (]{0,4}_[-a1.]{0,3}\((` + uidForm + `|[0-9a-g]{31,33})\)?`
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`(`+nearly+`){1,3}`).Draw(t, "text")
		var want kubeletlog.Pod
		if groups := form.FindStringSubmatch(text); groups != nil {
			want = kubeletlog.Pod{Name: groups[1], Namespace: groups[2], UID: strings.ReplaceAll(groups[3], "_", "-")}
		}
		if got, _ := podBeforeUID(text); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}
