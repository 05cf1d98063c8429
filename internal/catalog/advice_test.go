package catalog

import (
	"slices"
	"strings"
	"testing"
)

func TestEachCauseThatAWordingNamesHasAdviceOfItsOwn(t *testing.T) {
	// The causes of these only say which folder or device it is.
	named := []Reason{FilesystemFull, DevicesFailing}
	for _, p := range Problems() {
		for _, pattern := range p.Patterns {
			if cause := pattern.FixedCause(); cause != "" && p.AdviceFor(cause) == p.Advice && !slices.Contains(named, p.Reason) {
				t.Errorf("%s has no advice for %q", p.Reason, cause)
			}
		}
		for _, c := range p.ByCause {
			if p.AdviceFor(c.Cause) != c.Advice {
				t.Errorf("%s: an earlier cause hides %q", p.Reason, c.Cause)
			}
		}
	}
}

func TestAdviceFollowsAMeasurementOrAnAgentsMessage(t *testing.T) {
	limits, _ := Lookup(KernelLimitReached)
	for detail, want := range map[string]string{
		"kernel.pid_max is 4096, and 4090 are in use":                      "Find what leaks processes",
		limits.DetailOf(limits.Title + ": keyrings. Stuck: shop/inotify."): "Raise kernel.keys.maxkeys",
		limits.DetailOf(limits.Title + ". Stuck: shop/inotify."):           limits.Advice,
	} {
		if got := limits.AdviceFor(detail); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", detail, got, want)
		}
	}
}

func TestEachTitleCanBeToldInThePast(t *testing.T) {
	for _, p := range slices.Concat(Problems(), SavedLogProblems()) {
		alreadyPast := strings.Contains(p.Title+" ", "ed ")
		if InPast(p.Title) == p.Title && !alreadyPast && !p.HitsRunning {
			t.Errorf("pastForms lacks the verb of %q", p.Title)
		}
	}
	if got := InPast("It does not use what pods use, and is in use"); got != "It did not use what pods used, and was in use" {
		t.Errorf("got %q", got)
	}
}
