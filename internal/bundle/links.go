package bundle

import (
	"cmp"
	"path"
)

// archiveLinks finds the links in an archive whose targets it does not hold.
type archiveLinks struct {
	visitor Visitor
	// read holds the members that were read, with their folders.
	read  map[string]bool
	links []archiveLink
}

type archiveLink struct{ name, member, target string }

// maxRemembered bounds the names that are kept of one archive.
const maxRemembered = 100_000

func (l *archiveLinks) markRead(f File) {
	for member := f.Member; member != "." && !l.read[member] && len(l.read) < maxRemembered; member = path.Dir(member) {
		l.read[member] = true
	}
}

func (l *archiveLinks) add(f File, target string) {
	if len(l.links) >= maxRemembered {
		l.report()
	}
	l.links = append(l.links, archiveLink{f.Name, f.Member, target})
}

// report tells the Visitor what became of each link so far.
func (l *archiveLinks) report() {
	isLink := map[string]bool{}
	for _, link := range l.links {
		isLink[link.member] = true
	}
	for _, link := range l.links {
		switch why := whySkipped(link.target); {
		case l.read[link.target], isLink[link.target]:
			l.visitor.Skip(link.name, readAlready)
		case why != "" || !namedAsLog(link.member):
			l.visitor.Skip(link.name, cmp.Or(why, errDanglingLink.Error()))
		default:
			l.visitor.Lose(link.name, errDanglingLink)
		}
	}
	l.links = nil
}
