package catalog

import (
	"regexp"
	"strings"
	"sync"
)

// pastForms holds the verbs of the titles and the causes.
const pastForms = "is=was are=were has=had have=had cannot=could-not can=could may=might does=did do=did keeps=kept keep=kept " +
	"asks=asked refuses=refused fails=failed fail=failed use=used uses=used need=needed needs=needed holds=held hangs=hung " +
	"answers=answered ends=ended takes=took stay=stayed differs=differed reports=reported " +
	"confirms=confirmed shows=showed outlive=outlived"

var (
	verbs = sync.OnceValue(func() map[string]string {
		forms := map[string]string{}
		for pair := range strings.FieldsSeq(pastForms) {
			present, past, _ := strings.Cut(pair, "=")
			forms[present] = strings.ReplaceAll(past, "-", " ")
		}
		return forms
	})
	// A word after "not" or "in" is no finite verb, and so is taken together with it.
	phrases = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(?:(?:not|in) )?\w+`) })
)

// InPast tells a title or a cause in the past tense, for a fault that has ended.
func InPast(words string) string {
	return phrases().ReplaceAllStringFunc(words, func(word string) string {
		if past, isVerb := verbs()[word]; isVerb {
			return past
		}
		return word
	})
}

// DetailInPast is InPast for a detail that is one of the problem's causes. It returns any other as it is.
func (p *Problem) DetailInPast(detail string) string {
	if c := p.causeIn(detail); c != nil && (c.Cause == detail || strings.HasPrefix(detail, CauseNoRegistry)) {
		return InPast(detail)
	}
	return detail
}
