package catalog

import (
	"slices"
	"strings"
)

// A CauseAdvice says what to do about one cause of a problem.
type CauseAdvice struct {
	// Cause is in the words of a finding's message, where a wording names it.
	Cause  string `json:"cause"`
	Advice string `json:"advice"`
	// Details are words by which a measurement names the same cause.
	Details []string `json:"-"`
}

// AdviceFor returns the advice for the cause that a finding's detail names. If it names none, that is the problem's Advice.
func (p *Problem) AdviceFor(detail string) string {
	if c := p.causeIn(detail); c != nil {
		return c.Advice
	}
	return p.Advice
}

// causeIn takes the first that fits, so a cause must be listed before one whose words it starts with.
func (p *Problem) causeIn(detail string) *CauseAdvice {
	for i := range p.ByCause {
		c := &p.ByCause[i]
		if strings.HasPrefix(detail, c.Cause) || slices.ContainsFunc(c.Details, func(words string) bool { return strings.Contains(detail, words) }) {
			return c
		}
	}
	return nil
}

// DetailOf returns the first sentence of an agent's message for the problem, without the title. It is empty unless it names a cause.
func (p *Problem) DetailOf(message string) string {
	detail, titled := strings.CutPrefix(message, p.Title+": ")
	if detail, _, _ = strings.Cut(detail, ". "); !titled || p.causeIn(detail) == nil {
		return ""
	}
	return detail
}
