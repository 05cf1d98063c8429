package logformat

import (
	"testing"
	"time"
)

func TestARememberedPrefixReadsAsAFreshOne(t *testing.T) {
	var remembering prefixReader
	for _, line := range []string{
		"Jan 02 03:04:05.250000 n1 kubelet[7]: a", "Jan 02 03:04:59.000001 n1 kubelet[7]:  b", "Jan 02 03:04:06 n1 kubelet[7]: c",
		"Jan 02 03:04:06 n1 kubelet[77]: d", "Jan 02 03:04:06 n11 kubelet[77]: e", "Jan 02 03:04: n11 kubelet[77]: f",
		"Jan  2 03:05:00 n1 crio[1]:", "Jan  2 03:05:01 n1 crio[1]:x", "Jan 2 03:05:01 n1 crio[1]: g", "Jan 2 03:05:02 n1 crio[1]: h",
	} {
		got, gotRest := remembering.cut(line)
		if want, wantRest := cutPrefix(line); got != want || gotRest != wantRest {
			t.Errorf("%s: got %v %q, want %v %q", line, got, gotRest, want, wantRest)
		}
	}
	if p, _ := remembering.cut("Jan  2 03:05:01.5 n1 crio[1]: i"); p.stamp.Format(time.StampMilli) != "Jan  2 03:05:01.500" {
		t.Errorf("got %v", p)
	}
}
