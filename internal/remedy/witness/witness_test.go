package witness

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// A world is an API server with four slots, which counts requests as the real Asker makes them.
type world struct {
	now         time.Time
	size, taken int
	// letters are what the witnesses say, from delay after they are asked.
	letters         string
	delay           time.Duration
	askErr, freeErr error
	requests        int
	// answered is when a witness was last read with an answer.
	answered time.Time
}

type node struct {
	*world
	remedy     *Remedy
	tick       remedy.Tick
	due        time.Time
	asked      []time.Time
	comparison evidence.Comparison
	told       []string
}

func (w *world) newNode() *node {
	n := &node{world: w}
	n.remedy, n.tick.Canary.Question = New(n), question
	return n
}

func lone(letters string) *node {
	return (&world{now: epoch, size: 10, letters: letters, delay: 5 * time.Second, answered: epoch}).newNode()
}

func (n *node) Ask(context.Context, evidence.Test) (Round, error) {
	n.asked = append(n.asked, n.now)
	switch n.requests++; {
	case n.askErr != nil:
		return Round{}, n.askErr
	case n.taken >= 4:
		n.requests += len(n.letters)
		if n.now.Sub(n.answered) > time.Minute {
			return roundOf("www", n.now), nil
		}
		return roundOf(n.letters, n.now), nil
	}
	n.requests += 2 + 4 // It writes twice, and reads up to four pages of nodes that are all sick.
	n.taken += min(1, len(n.letters))
	round := roundOf(strings.Repeat("w", len(n.letters)), n.now)
	round.Own = true
	return round, nil
}

func (n *node) Answers(_ context.Context, name string) ([]evidence.Answer, error) {
	if n.requests++; n.now.Sub(n.asked[len(n.asked)-1]) < n.delay {
		return nil, nil
	}
	n.answered = n.now
	at, err := strconv.Atoi(name)
	return answersOf(rune(n.letters[at]), n.now), err
}

func (n *node) FreeSlot(context.Context, []string) error {
	n.requests, n.taken = n.requests+1, n.taken-1
	return n.freeErr
}

func (n *node) FleetSize(context.Context) (int, error) {
	n.requests++
	return n.size, nil
}

// step takes ticks until there is no command.
func (n *node) step(chance float64) {
	for {
		n.tick.Evidence.Now, n.tick.Chance = n.now, chance
		plan := n.remedy.Reconcile(n.tick)
		for _, e := range plan.Events {
			if e.Comparison != nil {
				n.comparison = *e.Comparison
			}
			if e.Message != "" {
				n.told = append(n.told, string(e.Step)+": "+e.Message)
			}
		}
		if n.tick.Last, n.due = (remedy.Result{}), n.now.Add(plan.Again); plan.Command == nil {
			return
		}
		n.tick.Last = remedy.Result{Command: plan.Command, Err: plan.Command.Do(context.Background(), nil), Ended: n.now}
	}
}

func (n *node) run(d time.Duration) {
	for end := n.now.Add(d); n.now.Before(end); n.now = n.now.Add(time.Second) {
		n.step(0.5)
	}
}

func (n *node) expect(t *testing.T, outcome evidence.ComparisonOutcome, told ...string) {
	t.Helper()
	if n.comparison.Outcome != outcome || !slices.EqualFunc(n.told, told, strings.Contains) {
		t.Fatalf("at %s the outcome is %q after %q, want %q after %q", n.now.Sub(epoch), n.comparison.Outcome, n.told, outcome, told)
	}
}

func TestNoQuestionNoRequest(t *testing.T) {
	n := lone("ppp")
	n.tick.Canary.Question, n.tick.Evidence.Canary.Requests = evidence.Question{}, []evidence.Request{{Test: question.Test, Time: epoch}}
	if n.run(time.Hour); n.requests > 0 {
		t.Error(n.requests, "requests")
	}
}

func TestWithNoOtherAgentThereIsNoAnswerAtOnce(t *testing.T) {
	n := lone("")
	n.step(0)
	n.expect(t, evidence.NoAnswer)
}

func TestAnOutcomeIsToldWhenItChangesAndGoesWithItsQuestion(t *testing.T) {
	n := lone("ppf")
	n.run(6 * time.Second)
	n.expect(t, evidence.OwnFault, "It fails on 2. It passes on 0, 1.")
	n.letters = "ffp"
	n.run(62 * time.Second)
	n.expect(t, evidence.OwnFault, "WitnessesPassed") // It is asking again.
	n.run(10 * time.Minute)
	n.expect(t, evidence.SharedFault, "WitnessesPassed", "WitnessesFailed")
	n.tick.Canary.Question = evidence.Question{}
	n.step(0)
	n.expect(t, "", "WitnessesPassed", "WitnessesFailed")
}

func TestAnswersToAQuestionThatHasGoneAreDropped(t *testing.T) {
	n := lone("fff")
	n.run(3 * time.Second)
	n.tick.Canary.Question = evidence.Question{}
	if n.run(time.Minute); n.taken > 0 {
		t.Error("the slot is still held")
	}
	n.expect(t, "")
}

func TestSilentWitnessesAreWaitedFor(t *testing.T) {
	n := lone("www")
	n.run(Patience)
	n.expect(t, "")
	n.run(2 * time.Second)
	n.expect(t, evidence.NoAnswer, "No answer from 0, 1, 2.")
}

func TestAFailingAPIServerIsNoAnswerAndOneLine(t *testing.T) {
	n := lone("ppp")
	n.askErr = errors.New("grant that in its role")
	n.run(time.Hour)
	n.expect(t, evidence.NoAnswer, "grant that in its role")
}

func TestOnlyItsOwnUntouchedSlotCanBlameANode(t *testing.T) {
	for letters, want := range map[string]evidence.ComparisonOutcome{"ppp": "", "www": "", "uuu": "", "ffp": evidence.SharedFault} {
		crowded, robbed := lone(letters), lone(letters)
		crowded.taken, robbed.freeErr = 4, ErrSlotLost
		for _, n := range []*node{crowded, robbed} {
			if n.run(10 * time.Minute); n.comparison.Outcome != want {
				t.Errorf("%s gives %q, want %q", letters, n.comparison.Outcome, want)
			}
		}
	}
}

func (n *node) pauses() (minutes []int) {
	for i, asked := range n.asked[1:] {
		minutes = append(minutes, int(asked.Sub(n.asked[i]).Minutes()))
	}
	return minutes
}

func TestPausesDouble(t *testing.T) {
	for letters, want := range map[string][]int{"ppp": {1, 2, 4, 8, 16, 30, 30}, "": {1, 2, 4, 8, 16, 30, 30}, "fff": {1, 2, 4, 5, 5, 5, 5}} {
		n := lone(letters)
		if n.run(2 * time.Hour); !slices.Equal(n.pauses()[:len(want)], want) {
			t.Errorf("%q pauses for %v minutes, want %v", letters, n.pauses(), want)
		}
	}
}

func TestAnotherNodesRequestBringsTheNextAskingForward(t *testing.T) {
	n := lone("ppp")
	n.run(35 * time.Minute)
	before := len(n.asked)
	request := func(test evidence.Test, seconds, want int) {
		t.Helper()
		for range seconds {
			n.tick.Evidence.Canary.Requests = []evidence.Request{{Test: test, Time: n.now}}
			n.run(time.Second)
		}
		if got := len(n.asked) - before; got != want {
			t.Fatalf("it has asked %d times, want %d", got, want)
		}
	}
	request(evidence.PullTest, 30, 0)
	request(question.Test, 10, 1)
	request(question.Test, 50, 1)
	request(question.Test, 150, 4)
}

func TestFiveThousandSickNodes(t *testing.T) {
	for _, letters := range []string{"fff", "ppp", "www"} {
		w, chance := &world{now: epoch, size: 5000, letters: letters, delay: 10 * time.Second}, rand.New(rand.NewPCG(1, 2))
		nodes := make([]*node, w.size)
		for i := range nodes {
			nodes[i] = w.newNode()
		}
		var perMinute []int
		var allKnow time.Duration
		for second := 1; second <= 30*60; second++ {
			for _, n := range nodes {
				if !w.now.Before(n.due) {
					n.step(chance.Float64())
				}
			}
			if w.now = w.now.Add(time.Second); second%60 == 0 {
				perMinute, w.requests = append(perMinute, w.requests), 0
			}
			if allKnow == 0 && !slices.ContainsFunc(nodes, func(n *node) bool { return n.comparison.Outcome == "" }) {
				allKnow = w.now.Sub(epoch)
			}
		}
		total := 0
		for _, count := range perMinute[1:] {
			total += count
		}
		mean, peak := total/(29*60), slices.Max(perMinute[1:])/60
		t.Logf("%s: %d requests in the first minute, then %d a second, and at most %d; all know after %s", letters, perMinute[0], mean, peak, allKnow)
		if perMinute[0] > 6*w.size || mean > 120 || peak > 170 || letters == "fff" && (allKnow == 0 || allKnow > 10*time.Minute) {
			t.Errorf("%s is over the budget", letters)
		}
	}
}
