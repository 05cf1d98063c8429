package remedy

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// An Output shows what the remedies do: on the node, in the log and in the metrics. It must not block.
type Output interface {
	Event(Event)
	Annotate(key, value string)
	RemoveOnce(key string)
	Status(Status)
}

// A Runner does the remedies' I/O. Use either Run and Offer, or Step.
type Runner struct {
	// Now is the clock of the evidence, and Chance gives Tick.Chance. Tests replace them.
	Now    func() time.Time
	Chance func() float64

	out   Output
	lanes []*lane
}

// A lane is a list of remedies that take turns. Lanes run concurrently, so a slow restart delays no taint.
type lane struct {
	remedies []Remedy
	results  []Result
	// ended is when the lane's last command did.
	ended time.Time
	ticks chan Tick
}

// NewRunner returns a runner with no remedies.
func NewRunner(out Output) *Runner { return &Runner{Now: time.Now, Chance: rand.Float64, out: out} }

// Add adds a lane. At each tick its remedies reconcile in order, until one is not ready or has a command.
func (r *Runner) Add(remedies ...Remedy) {
	r.lanes = append(r.lanes, &lane{remedies: remedies, results: make([]Result, len(remedies)), ticks: make(chan Tick, 1)})
}

// Run handles the ticks from Offer until ctx ends. It calls wake when a remedy wants a new tick.
func (r *Runner) Run(ctx context.Context, wake func()) {
	var lanes sync.WaitGroup
	for _, l := range r.lanes {
		lanes.Go(func() {
			var due <-chan time.Time
			for {
				select {
				case <-ctx.Done():
					return
				case <-due:
					wake()
				case t := <-l.ticks:
					acted, again := r.step(ctx, l, t)
					if due = nil; acted {
						wake()
					} else if again > 0 {
						due = time.After(again)
					}
				}
			}
		})
	}
	lanes.Wait()
}

// Offer hands a tick to every lane, in place of any that the lane has yet to take. It has one caller, and never blocks.
func (r *Runner) Offer(t Tick) {
	for _, l := range r.lanes {
		select {
		case <-l.ticks:
		default:
		}
		l.ticks <- t
	}
}

// Step takes one tick through every lane in turn. It reports whether a remedy acted, and so wants another tick at once.
func (r *Runner) Step(ctx context.Context, t Tick) (acted bool) {
	for _, l := range r.lanes {
		if laneActed, _ := r.step(ctx, l, t); laneActed {
			acted = true
		}
	}
	return acted
}

func (r *Runner) step(ctx context.Context, l *lane, t Tick) (acted bool, again time.Duration) {
	if t.Evidence.Now.Before(l.ended) {
		return true, 0 // This tick cannot show what the last command did.
	}
	for i, remedy := range l.remedies {
		t.Age, t.Last, t.Chance = r.Now().Sub(t.Evidence.Now), l.results[i], r.Chance()
		ready, err := remedy.Observe(ctx, t)
		if err != nil {
			r.out.Event(Problem(err))
		}
		if !ready {
			break
		}
		plan := reconcile(remedy, t)
		r.report(plan)
		l.results[i] = Result{}
		if plan.Command != nil {
			err := plan.Command.Do(ctx, r.report)
			l.ended = r.Now()
			l.results[i] = Result{plan.Command, err, l.ended}
			return true, 0
		}
		acted = acted || len(plan.Events) > 0
		if plan.Again > 0 && (again == 0 || plan.Again < again) {
			again = plan.Again
		}
	}
	return acted, again
}

// reconcile returns a plan whose files are on disk, or else the remedy's plan for when it cannot write.
func reconcile(remedy Remedy, t Tick) Plan {
	plan := remedy.Reconcile(t)
	for path, content := range plan.Files {
		if t.StoreErr = WriteDurably(path, content); t.StoreErr != nil {
			return remedy.Reconcile(t)
		}
	}
	return plan
}

func (r *Runner) report(plan Plan) {
	for _, event := range plan.Events {
		r.out.Event(event)
	}
	for key, value := range plan.Annotations {
		r.out.Annotate(key, value)
	}
	if plan.Answered != "" {
		r.out.RemoveOnce(plan.Answered)
	}
	if plan.Status.Remedy != "" {
		r.out.Status(plan.Status)
	}
}
