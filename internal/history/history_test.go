package history

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/engine"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/remedy"
	"github.com/nodeagent/nodeagent/internal/remedy/canary"
	"github.com/nodeagent/nodeagent/internal/remedy/quarantine"
	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

func TestVersion1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/v1/20270102T031405Z-SandboxFailing.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := Decode(string(stored))
	if again := remedy.Encode(r) + "\n"; err != nil || again != string(stored) {
		t.Errorf("%v\n%s", err, cmp.Diff(string(stored), again))
	}
	want := []Action{{Taint, false, 1}, {Move, false, 3}, {"restart-runtime", true, 1}}
	if !slices.Equal(r.Actions(), want) || !slices.Equal(r.Holds(), []remedy.HoldCode{restart.ConfigChanged}) || r.Lasted() != 433*time.Second {
		t.Errorf("it has the actions %v and the holds %v, and lasted %s", r.Actions(), r.Holds(), r.Lasted())
	}
}

// A node is one agent after another, over one ConfigMap.
type node struct {
	Journal
	facts  Node
	now    time.Time
	stored Stored
}

func newNode() *node {
	return &node{facts: Node{Name: "n", UID: "uid", Boot: "boot"}, now: time.Date(2027, 1, 2, 3, 0, 0, 0, time.UTC)}
}

func (n *node) tick(after time.Duration, findings ...engine.Finding) {
	n.now = n.now.Add(after)
	n.Observe(&evidence.Evidence{Now: n.now}, &engine.Diagnosis{Findings: findings}, n.facts)
}

func (n *node) save() {
	n.stored = n.Merge(n.stored, n.now)
	n.Saved(n.now)
}

func (n *node) note(e remedy.Event) {
	e.Time = n.now
	n.Note(e)
}

func (n *node) records() []Record {
	n.save()
	return (&Reader{Tally: NewTally()}).Read("n", n.stored)
}

func (n *node) wantOutcomes(t *testing.T, want ...Outcome) {
	t.Helper()
	var got []Outcome
	for _, r := range n.records() {
		got = append(got, r.Outcome)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the outcomes are %v, want %v", got, want)
	}
}

func fault() engine.Finding {
	return engine.Finding{Reason: catalog.SandboxFailing, Condition: catalog.KubeletSyncProblem, Basis: evidence.OnCanary, Message: "m"}
}

func TestAFaultThatIsBackAtOnceIsOneIncident(t *testing.T) {
	n := newNode()
	for _, pause := range []time.Duration{0, time.Minute, time.Hour} {
		n.tick(pause, fault())
		n.tick(time.Minute)
	}
	n.wantOutcomes(t, Recovered, Recovered)
}

func TestAnIncidentDoesNotBeginWithTheSignsOfTheLastOne(t *testing.T) {
	for _, newAgent := range []bool{false, true} {
		n, f := newNode(), fault()
		f.Since = n.now
		n.tick(20*time.Second, f)
		n.tick(100 * time.Second)
		if n.save(); newAgent {
			n.Journal = Journal{}
		}
		n.tick(5*time.Minute, f)
		n.tick(time.Minute)
		if got := n.records(); len(got) != 2 || got[0].Lasted() != 2*time.Minute || got[1].Lasted() != time.Minute {
			t.Errorf("with a new agent %t, the records are %+v", newAgent, got)
		}
	}
}

func TestANewAgentNeverGuessesHowAnIncidentEnded(t *testing.T) {
	for want, change := range map[Outcome]func(*Node){
		Unseen: func(*Node) {}, Rebooted: func(n *Node) { n.Boot = "next" }, Deleted: func(n *Node) { n.UID = "another" },
	} {
		n := newNode()
		n.tick(0, fault())
		n.save()
		known := n.facts
		n.Journal, n.facts = Journal{}, Node{Name: "n"}
		n.save()
		n.tick(time.Hour)
		n.wantOutcomes(t, Ongoing)
		n.facts = known
		change(&n.facts)
		n.tick(time.Second)
		n.wantOutcomes(t, want)
	}
}

func TestAnAgentThatReadsLateJoinsItsIncidentToTheLastOnes(t *testing.T) {
	n := newNode()
	n.tick(0, fault())
	n.note(remedy.Event{Step: quarantine.StepTainted, Reason: catalog.SandboxFailing})
	n.save()
	n.Journal = Journal{}
	n.tick(time.Minute, fault())
	n.note(remedy.Event{Step: restart.StepStarted, Action: catalog.RestartKubelet, Reason: catalog.SandboxFailing})
	n.tick(time.Minute)
	n.wantOutcomes(t, Repaired)
	n.now = n.now.Add(time.Minute)
	n.note(remedy.Event{Step: restart.StepCured, Reason: catalog.SandboxFailing})
	if n.wantOutcomes(t, Cured); len(n.records()[0].Actions()) != 2 || n.records()[0].Lasted() != 2*time.Minute {
		t.Errorf("the record is %+v", n.records()[0])
	}
}

func TestTwoFindingsThatTurnOutToBeOneLeaveOneRecord(t *testing.T) {
	n, cause, symptom := newNode(), fault(), fault()
	cause.Reason = catalog.FilesystemFull
	n.tick(0, symptom)
	n.tick(time.Minute, symptom, cause)
	n.wantOutcomes(t, Ongoing, Ongoing)
	symptom.Cause = cause.Reason
	n.tick(time.Minute, symptom, cause)
	n.tick(time.Minute)
	if n.wantOutcomes(t, Recovered); n.records()[0].Reason != cause.Reason || n.records()[0].Lasted() != 3*time.Minute {
		t.Errorf("the record is %+v", n.records()[0])
	}
}

func TestASymptomThatOutlastsItsCauseIsNewOnlyIfItStays(t *testing.T) {
	for stays, want := range map[time.Duration][]Outcome{time.Minute: {Recovered}, time.Hour: {Recovered, Recovered}} {
		n, cause, symptom := newNode(), fault(), fault()
		cause.Reason, symptom.Cause = catalog.FilesystemFull, catalog.FilesystemFull
		n.tick(0, symptom, cause)
		n.tick(stays, fault())
		n.tick(time.Second)
		n.wantOutcomes(t, want...)
	}
}

func TestOnlyNewsIsWorthAWrite(t *testing.T) {
	n := newNode()
	for i, want := range []bool{true, false, false} {
		n.tick(time.Minute, fault())
		n.note(remedy.Event{Step: canary.StepFailed})
		n.note(remedy.Event{Step: quarantine.StepHeld, Hold: quarantine.CapReached, Reason: catalog.SandboxFailing})
		if n.HasNews() != want {
			t.Errorf("round %d has news: %t", i, !want)
		}
		n.save()
	}
}

func TestRecordsAreBoundedInSizeNumberAndAge(t *testing.T) {
	n, long, f := newNode(), strings.Repeat("<é", 400), fault()
	f.Message, f.Evidence = long, []string{long, long, long, long}
	for i := range 5000 {
		f.Pods = append(f.Pods, fmt.Sprint(i, long[:300]))
	}
	for incident := range 100 {
		n.tick(time.Hour, f)
		for step := range 100 {
			n.note(remedy.Event{Step: canary.StepFailed, Message: long})
			if incident%50 == 0 {
				n.note(remedy.Event{Step: []remedy.Step{quarantine.StepTainted, quarantine.StepLifted}[step%2], Reason: f.Reason, Message: long})
			}
		}
		if n.save(); len(n.stored.Keys()) > MostRecords || n.stored.size() > MostBytes || n.records()[len(n.stored.Keys())-1].Outcome != Ongoing {
			t.Fatalf("incident %d leaves %d records in %d bytes", incident, len(n.stored), n.stored.size())
		}
		n.tick(time.Minute)
	}
	reader := Reader{Tally: NewTally()}
	if kept := reader.Read("n", n.stored); len(kept) < 30 || len(kept[0].Actions()) == 0 || len(reader.Full) == 0 {
		t.Errorf("it kept %d, of which the oldest has the actions %v; it says that %v are full", len(kept), kept[0].Actions(), reader.Full)
	}
	n.now = n.now.Add(KeptFor + time.Hour)
	if n.save(); len(n.stored) > 0 {
		t.Errorf("%d are left", len(n.stored))
	}
}

func TestARecordThatCannotBeReadIsKeptAndNamed(t *testing.T) {
	n := newNode()
	n.stored = Stored{"20270101T000000Z-A.json": `{"version":2,"basis":{}}`, "20270101T000001Z-B.json": "{"}
	n.tick(0, fault())
	n.save()
	reader := Reader{Tally: NewTally()}
	if read := reader.Read("n", n.stored); len(read) != 1 || len(n.stored) != 3 || len(reader.Unread) != 2 {
		t.Errorf("it reads %d of %d, and says %q", len(read), len(n.stored), reader.Unread)
	}
	if _, err := Decode(n.stored["20270101T000000Z-A.json"]); !errors.Is(err, ErrNewer) {
		t.Error(err)
	}
}

func TestARecordHasNoEnvironment(t *testing.T) {
	n, f := newNode(), fault()
	f.Evidence = []string{"kubelet: container &Container{Name:c,Command:[],Env:[]EnvVar{EnvVar{Name:A,Value:hunter2,ValueFrom:nil,},...start failed"}
	n.tick(0, f)
	if got := n.records()[0].Evidence[0]; strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}
