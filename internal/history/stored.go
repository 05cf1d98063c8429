package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeagent/nodeagent/internal/catalog"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

// The bounds on one node's records. The history component's policy repeats them.
const (
	MostRecords = 40
	MostBytes   = 32 << 10
	KeptFor     = 45 * 24 * time.Hour
)

// Stored is one node's records, as JSON by their keys. It also has DroppedKey.
type Stored map[string]string

// DroppedKey has the time of the latest record that was dropped for want of room, if one was.
const DroppedKey = "dropped"

const keyTime = "20060102T150405Z"

func keyOf(found time.Time, reason catalog.Reason) string {
	return found.UTC().Format(keyTime) + "-" + string(reason) + ".json"
}

// Keys returns those of the records, oldest first.
func (s Stored) Keys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(key string) bool { return key == DroppedKey })
}

// Dropped is zero unless records have been dropped for want of room.
func (s Stored) Dropped() time.Time {
	at, _ := time.Parse(time.RFC3339, s[DroppedKey])
	return at
}

// Merge returns what the node should have stored, given what it has. The first call takes over the incidents of earlier agents.
func (j *Journal) Merge(stored Stored, now time.Time) Stored {
	if !j.adopted {
		j.adopt(stored, now)
	}
	merged := Stored{}
	maps.Copy(merged, stored)
	for _, in := range j.recent {
		// A finding can date itself from an earlier incident's signs, as when a new agent reads the log back.
		if slices.ContainsFunc(j.recent, in.overlaps) {
			in.Began = in.Found
		}
		// An incident that has been made one with another has left its own key.
		maps.DeleteFunc(merged, func(key, value string) bool { return key != in.key && in.replaces(key, value) })
		merged[in.key] = remedy.Encode(in.Record)
	}
	j.news = false
	return merged.fit(now)
}

// overlaps reports whether this incident is dated from before the end of an earlier one with its reason.
func (in *incident) overlaps(earlier *incident) bool {
	return earlier.Reason == in.Reason && earlier.Found.Before(in.Found) && in.Began.Before(earlier.Ended)
}

// replaces reports whether a stored record is an earlier state of this incident.
func (in *incident) replaces(key, stored string) bool {
	if !strings.HasSuffix(key, "-"+string(in.Reason)+".json") {
		return false
	}
	r, err := Decode(stored)
	return err == nil && r.Ended.IsZero() && r.Reason == in.Reason && r.NodeUID == in.NodeUID && !r.Found.Before(in.Found) && !r.Found.After(in.Seen)
}

// Saved lets the journal forget the incidents that were complete at the last Merge.
func (j *Journal) Saved(now time.Time) {
	j.recent = slices.DeleteFunc(j.recent, func(in *incident) bool { return !in.Ended.IsZero() && now.Sub(in.Ended) > aftermath })
}

func (j *Journal) adopt(stored Stored, now time.Time) {
	var earlier []*incident
	for _, key := range stored.Keys() {
		r, err := Decode(stored[key])
		if err != nil || !r.Ended.IsZero() && now.Sub(r.Ended) > aftermath {
			continue
		}
		old := &incident{Record: r, key: key, hit: map[string]bool{}}
		for _, name := range r.Pods {
			old.hit[name] = true
		}
		at := slices.IndexFunc(j.recent, func(in *incident) bool {
			return in.Reason == r.Reason && (in.NodeUID == r.NodeUID || in.NodeUID == "" || r.NodeUID == "")
		})
		if at < 0 || !r.Ended.IsZero() {
			earlier = append(earlier, old)
			continue
		}
		in := j.recent[at]
		in.absorb(old)
		if in.Shared = in.Shared || old.Shared; old.Basis >= in.Basis {
			in.Basis, in.Message, in.Evidence = old.Basis, old.Message, old.Evidence
		}
		if in.Boot != "" && old.Boot != "" && in.Boot != old.Boot {
			in.add(Step{Time: remedy.Stamp(now), Step: StepRebooted, Message: "The node has rebooted"})
		}
		in.Boot = cmp.Or(in.Boot, old.Boot)
	}
	j.recent, j.adopted = append(earlier, j.recent...), true
}

func (s Stored) size() (bytes int) {
	for _, value := range s {
		bytes += len(value)
	}
	return bytes
}

// fit keeps the bounds. Past the size, the oldest records first lose their words. Then those go in which
// nothing was done, and then the others. A record that cannot be read stays, as far as there is room.
func (s Stored) fit(now time.Time) Stored {
	records, keys := map[string]Record{}, s.Keys()
	for _, key := range keys {
		r, err := Decode(s[key])
		if err != nil {
			stamp, _, _ := strings.Cut(key, "-")
			r.Ended, _ = time.Parse(keyTime, stamp)
		}
		if records[key] = r; now.Sub(r.Last()) > KeptFor {
			delete(s, key)
		}
	}
	if now.Sub(s.Dropped()) > KeptFor {
		delete(s, DroppedKey)
	}
	const droppedBytes = len(time.RFC3339)
	keys = s.Keys()
	for _, key := range keys {
		if r := records[key]; s.size() > MostBytes-droppedBytes && r.Version == Version && r.Outcome != Ongoing {
			s[key] = remedy.Encode(r.brief())
		}
	}
	slices.SortStableFunc(keys, func(a, b string) int { return records[a].worth() - records[b].worth() })
	for ; len(keys) > MostRecords || s.size() > MostBytes-droppedBytes; keys = keys[1:] {
		dropped := records[keys[0]]
		s[DroppedKey] = remedy.Latest(s.Dropped(), dropped.Last()).UTC().Format(time.RFC3339)
		delete(s, keys[0])
	}
	return s
}

// brief returns the record with all that the totals need, and no words.
func (r Record) brief() Record {
	steps := slices.DeleteFunc(slices.Clone(r.Steps), Step.isTest)
	for i := range steps {
		steps[i].Message = ""
	}
	r.Message, r.Evidence, r.Pods, r.Steps, r.StepsLeftOut = "", nil, nil, steps, r.StepsLeftOut+len(r.Steps)-len(steps)
	return r
}

// worth orders the records that there is no room for. The lowest goes first.
func (r Record) worth() int {
	switch {
	case r.Outcome == Ongoing:
		return 2
	case slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Remedy() != "" }):
		return 1
	}
	return 0
}
