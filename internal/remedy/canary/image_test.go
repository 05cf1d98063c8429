package canary

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
)

func TestAnImageThatCannotBeUsedIsExplained(t *testing.T) {
	const never = `Container image "registry.example/nodeagent:v1" is not present with pull policy of Never`
	for kubeletError, aboutCredentials := range map[string]bool{never: true, "pull access denied": false} {
		w := settled()
		w.broken, w.Canary.Excused, w.Canary.Error = true, true, kubeletError
		w.podSticks("shop/web")
		w.pass(10 * time.Minute)
		last := w.Evidence.Canary.Last
		if last.Result != evidence.CanaryUnknown || !strings.HasSuffix(last.Message, kubeletError) ||
			strings.Contains(last.Message, "CANARY_PULL_POLICY=IfNotPresent") != aboutCredentials {
			t.Errorf("%s gives %+v", kubeletError, last)
		}
	}
}

func TestALongPullIsNoFailure(t *testing.T) {
	w := settled()
	w.podSticks("shop/web")
	for w.Evidence.Now.Sub(w.start) < w.Policy.Timeout+2*time.Minute {
		w.Evidence.Now, w.Canary.Stage = w.Evidence.Now.Add(tickEvery), evidence.StageImage
		w.step()
	}
	if last := w.Evidence.Canary.Last; last.Result != evidence.CanaryUnknown || !strings.Contains(last.Message, "pulling its image") {
		t.Errorf("it gives %+v", last)
	}
}
