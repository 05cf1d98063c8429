package evidence

import (
	"slices"
	"strings"
	"time"
)

// A Path is one way by which a running pod is reached, or reaches something. Each is one bit, so that a Path can also be a set.
type Path uint8

// The paths. From PathHTTP on, each may need the ones before it.
const (
	// PathExec and PathHTTP are the kubelet's probes.
	PathExec Path = 1 << iota
	PathHTTP
	// PathNode leads to another node's kubelet, and PathPod to a pod of cluster DNS on another node.
	PathNode
	PathPod
	// PathService leads to the API server by its Service, whose rules are old.
	PathService
	// PathEndpoint leads to the canary by a Service that has only just got it as an endpoint.
	PathEndpoint
	PathDNS

	AllPaths = PathDNS<<1 - 1
)

var pathNames = []struct{ short, long string }{
	{"exec", "the kubelet's exec probe"}, {"http", "the kubelet's HTTP probe"}, {"node", "another node"}, {"pod", "a pod on another node"},
	{"service", "the API server's Service"}, {"endpoint", "a Service's new endpoint"}, {"dns", "cluster DNS"},
}

// In reports whether any of the paths is in the set.
func (p Path) In(set Path) bool { return p&set != 0 }

// Each returns the paths of a set, in order.
func (p Path) Each() (all []Path) {
	for one := PathExec; one <= PathDNS; one <<= 1 {
		if one.In(p) {
			all = append(all, one)
		}
	}
	return all
}

// String names the paths for a person.
func (p Path) String() string {
	var names []string
	for i, name := range pathNames {
		if p.In(1 << i) {
			names = append(names, name.long)
		}
	}
	return strings.Join(names, ", ")
}

// MarshalText gives the short names, with commas between them.
func (p Path) MarshalText() ([]byte, error) {
	var names []string
	for i, name := range pathNames {
		if p.In(1 << i) {
			names = append(names, name.short)
		}
	}
	return []byte(strings.Join(names, ",")), nil
}

// UnmarshalText passes over a name that it does not know, since a later release may have more paths.
func (p *Path) UnmarshalText(text []byte) error {
	*p = 0
	for i, name := range pathNames {
		if slices.Contains(strings.Split(string(text), ","), name.short) {
			*p |= 1 << i
		}
	}
	return nil
}

// Network is what the agent sees of the pods' network from the host.
type Network struct {
	// Testable means that the agent could read a canary's report.
	Testable bool
	// Proxy counts the checks at which kube-proxy has been unhealthy or has hung. ProxyGone
	// means that it has stopped listening, which it also does when it is removed for good.
	Proxy     Streak
	ProxyGone bool
	// DNS counts the queries that cluster DNS has not answered, if it has answered one of this agent's.
	DNS   Streak
	Trial Trial
}

// A Trial is what one canary has made of the paths so far. The canary prints it as JSON.
type Trial struct {
	UID string `json:"uid,omitempty"`
	// Tries lacks a path that has nothing at its end, as cluster DNS where the kubelet knows none.
	Tries map[Path]Try `json:"tries"`
	// DNS is the query that was answered.
	DNS Query `json:"dns,omitzero"`
}

// A Try is a path that is tried until it passes.
type Try struct {
	Passed   bool   `json:"passed,omitempty"`
	Failures int    `json:"failures,omitempty"`
	Error    string `json:"error,omitempty"`
}

// A Query is a name, and the address of the server that is asked for it.
type Query struct {
	Server string `json:"server"`
	Name   string `json:"name"`
}

// A PathRecord is kept on the node. Later releases must read its JSON form.
type PathRecord struct {
	// Expected holds the paths that have passed on this node or on a witness. Only their failure is a fault.
	Expected Path `json:"expected"`
	// Passed and Failed are from the last run that could tell, which began at Time.
	Passed Path      `json:"passed"`
	Failed Path      `json:"failed,omitzero"`
	Time   time.Time `json:"time,omitzero"`
	DNS    Query     `json:"dns,omitzero"`
	// Doubt says why a later run could not tell.
	Doubt string `json:"doubt,omitempty"`
}

// Faults returns the paths that failed, less those that are closed by design.
func (r PathRecord) Faults() Path { return r.Failed & r.Expected }

// String says which paths work and which do not.
func (r PathRecord) String() string {
	var parts []string
	add := func(label string, paths Path) {
		if paths != 0 {
			parts = append(parts, label+paths.String())
		}
	}
	add("Failing: ", r.Faults())
	add("Working: ", r.Passed)
	add("Closed, and no fault: ", r.Failed&^r.Expected)
	if r.Doubt != "" {
		parts = append(parts, r.Doubt)
	}
	return strings.Join(parts, ". ")
}

// The causes of a match at StageRunning, which say how far a probe got.
const (
	ProbeUnreached  = "the kubelet has no way to them"
	ProbeTimedOut   = "their probes time out"
	ProbeExecBroken = "the runtime cannot run their probes"
	// ProbeAnswered is for an answer that only the workload can be behind, such as HTTP 404 or a refused connection.
	ProbeAnswered = "they refuse their probes"
)
