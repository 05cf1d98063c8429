package witness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

var (
	epoch    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	question = evidence.Question{Test: evidence.StartTest, Stage: evidence.StageSandbox}
)

// answersOf reads a letter: p passed, f failed, u unknown, s failed at another stage,
// t failed another test, o failed before the request, and w has yet to answer.
func answersOf(letter rune, asked time.Time) []evidence.Answer {
	a := evidence.Answer{Test: question.Test, Result: evidence.CanaryFailed, Stage: question.Stage.String(), Time: asked}
	switch letter {
	case 'p':
		a.Result, a.Stage = evidence.CanaryPassed, ""
	case 'u':
		a.Result, a.Stage = evidence.CanaryUnknown, ""
	case 's':
		a.Stage = evidence.StageCgroup.String()
	case 't':
		a.Test = evidence.PullTest
	case 'o':
		a.Time = asked.Add(-time.Second)
	case 'w':
		return nil
	}
	return []evidence.Answer{a}
}

// roundOf takes a letter for each witness, in upper case for one of the same zone.
func roundOf(letters string, asked time.Time) Round {
	round := Round{Since: asked}
	for i, letter := range strings.ToLower(letters) {
		round.Witnesses = append(round.Witnesses, Witness{fmt.Sprint(i), letter != rune(letters[i]), answersOf(letter, asked)})
	}
	return round
}

func TestVerdict(t *testing.T) {
	const own, shared, none = evidence.OwnFault, evidence.SharedFault, evidence.NoAnswer
	for letters, want := range map[string][2]evidence.ComparisonOutcome{
		// The first is the outcome now, and the second once the wait is over.
		"": {none, none}, "p": {own, own}, "f": {shared, shared}, "pf": {shared, shared}, "pw": {"", own},
		"ppw": {own, own}, "ppf": {own, own}, "ffw": {shared, shared}, "fww": {"", shared}, "pfw": {"", shared}, "pfu": {shared, shared},
		"FPp": {shared, shared}, "FWw": {shared, shared}, "PPf": {own, own}, "PWp": {"", own}, "PPw": {own, own}, "Fpp": {shared, shared},
		"sss": {none, none}, "ssp": {own, own}, "uuw": {"", none}, "tto": {"", none}, "pot": {"", own},
	} {
		round := roundOf(letters, epoch)
		if got := [2]evidence.ComparisonOutcome{round.settled(question), round.outcomeIf(question, abstained)}; got != want {
			t.Errorf("%q gives %q, want %q", letters, got, want)
		}
	}
}

func TestNoLaterAnswerChangesASettledOutcome(t *testing.T) {
	const letters = "pfuwPFUW"
	for i := range 8 * 8 * 8 {
		early := string([]byte{letters[i%8], letters[i/8%8], letters[i/64]})
		settled := roundOf(early, epoch).settled(question)
		for j := range 4 * 4 * 4 {
			late := []byte(early)
			for k, choice := range []int{j % 4, j / 4 % 4, j / 16} {
				if at := strings.IndexByte(letters, late[k]); at%4 == 3 {
					late[k] = letters[at-3+choice]
				}
			}
			if got := roundOf(string(late), epoch).outcomeIf(question, abstained); settled != "" && got != settled {
				t.Fatalf("%s settles as %s, but %s gives %s", early, settled, late, got)
			}
		}
	}
}

func TestEachPathHasItsOwnOutcome(t *testing.T) {
	q := evidence.Question{Test: evidence.PathTest, Stage: evidence.StageRunning, Path: evidence.PathHTTP}
	failing := func(sameZone bool, paths evidence.Path) Witness {
		// No witness has a peer's pod to try.
		passed := q.Test.Paths() &^ paths &^ evidence.PathPod
		return Witness{"a", sameZone, []evidence.Answer{{Test: q.Test, Result: evidence.CanaryFailed, Passed: passed, Failed: paths, Time: epoch}}}
	}
	// The zone has lost the way to other nodes, and one node elsewhere has a fault of its own.
	round := Round{Since: epoch, Witnesses: []Witness{failing(true, evidence.PathNode), failing(false, evidence.PathDNS), failing(false, 0)}}
	own, shared := round.pathsWith(q, evidence.OwnFault), round.pathsWith(q, evidence.SharedFault)
	if round.settled(q) != evidence.OwnFault || shared != evidence.PathNode || own != q.Test.Paths()&^evidence.PathNode&^evidence.PathPod {
		t.Errorf("it settles as %q, with %q shared and %q its own", round.settled(q), shared, own)
	}
	// The last could still change the outcome for DNS.
	if round.Witnesses[2].Answers = nil; round.settled(q) != "" {
		t.Error("it settles while a path is open")
	}
}
