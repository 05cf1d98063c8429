package logmatch

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"github.com/nodeagent/nodeagent/pkg/kubeletlog"
)

const (
	// A UID has underscores in a slice's name, and no dashes for a static pod.
	uidForm       = `[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}`
	nameForm      = `[a-z0-9][-a-z0-9.]*`
	namespaceForm = `[a-z0-9][-a-z0-9]*`
)

// A podForm is one way in which an error names a pod.
type podForm struct {
	// hint is a part of the form that is cheap to look for.
	hint string
	// expression is nil for the form that podBeforeUID reads.
	expression *regexp.Regexp
}

// podForms are in order of how much they tell.
var podForms = sync.OnceValue(func() []podForm {
	const name, namespace, uid = `(?P<name>` + nameForm + `)`, `(?P<namespace>` + namespaceForm + `)`, `(?P<uid>` + uidForm + `)`
	return []podForm{
		{"(UID: ", regexp.MustCompile(`pod \\*"` + name + `\\*" \(UID: \\*"(?P<uid>[-\w]+)`)},
		{"(", nil},
		{`pod="`, regexp.MustCompile(`pod="` + namespace + `/` + name + `"`)},
		{"pod", regexp.MustCompile(`pods?/?` + uid)},
	}
})

// podIn completes a pod from trusted text, for a record that has no field for its name.
func podIn(trusted string, known kubeletlog.Pod) kubeletlog.Pod {
	const searched = 2048
	trusted = trusted[:min(len(trusted), searched)]
	for _, form := range podForms() {
		if !strings.Contains(trusted, form.hint) {
			continue
		}
		if form.expression == nil {
			if pod, found := podBeforeUID(trusted); found {
				pod.UID = cmp.Or(known.UID, pod.UID)
				return pod
			}
			continue
		}
		groups := form.expression.FindStringSubmatch(trusted)
		if groups == nil {
			continue
		}
		group := func(name string) string {
			if i := form.expression.SubexpIndex(name); i >= 0 {
				return groups[i]
			}
			return ""
		}
		uid := strings.ReplaceAll(group("uid"), "_", "-")
		pod := kubeletlog.Pod{Namespace: group("namespace"), Name: group("name"), UID: cmp.Or(known.UID, uid)}
		// An unmount gives the UID in place of the name.
		if pod.Name == uid {
			pod.Name = ""
		}
		return pod
	}
	return known
}

// podBeforeUID finds the first NAME_NAMESPACE(UID). It works back from the bracket, since an expression would be tried at every letter.
func podBeforeUID(text string) (_ kubeletlog.Pod, found bool) {
	for before, rest, open := strings.Cut(text, "("); open; before, rest, open = strings.Cut(rest, "(") {
		uid, _, closed := strings.Cut(rest, ")")
		before, namespace := cutName(before, false)
		before, joined := strings.CutSuffix(before, "_")
		if _, name := cutName(before, true); closed && joined && name != "" && namespace != "" && isUID(uid) {
			return kubeletlog.Pod{Namespace: namespace, Name: name, UID: strings.ReplaceAll(uid, "_", "-")}, true
		}
	}
	return kubeletlog.Pod{}, false
}

// cutName takes the longest nameForm off the end of text, or without dots the longest namespaceForm.
func cutName(text string, dots bool) (before, name string) {
	start := len(text)
	for i := start - 1; i >= 0; i-- {
		if c := text[i]; c-'a' < 26 || c-'0' <= 9 {
			start = i
		} else if c != '-' && (c != '.' || !dots) {
			break
		}
	}
	return text[:start], text[start:]
}

// isUID reports whether text is of uidForm.
func isUID(text string) bool {
	for group, digits := range [...]int{8, 4, 4, 4, 12} {
		if group > 0 && text != "" && (text[0] == '-' || text[0] == '_') {
			text = text[1:]
		}
		for range digits {
			if text == "" || text[0]-'0' > 9 && text[0]-'a' > 5 {
				return false
			}
			text = text[1:]
		}
	}
	return text == ""
}

// containerName is CONTAINER_POD_NAMESPACE_UID_ATTEMPT in both runtimes.
var containerName = lazyRegexp(`_(` + nameForm + `)_(` + namespaceForm + `)_(` + uidForm + `)_\d+`)

// PodOfContainerName returns the pod of the first container that an error calls by the runtime's name for it.
func PodOfContainerName(text string) (pod kubeletlog.Pod) {
	if groups := containerName().FindStringSubmatch(text); groups != nil {
		pod.Name, pod.Namespace, pod.UID = groups[1], groups[2], groups[3]
	}
	return pod
}
