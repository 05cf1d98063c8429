//go:build linux

package network

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/reach"
	"github.com/nodeagent/nodeagent/internal/source"
)

// listLimit is how long the control plane gets to list the canary as an endpoint. Until it has, no rule is stale.
const listLimit = 20 * time.Second

// An endpointTrial is the agent's own calls to its canary, by the Service. The canary
// cannot make them, since many networks let no pod reach itself that way.
type endpointTrial struct {
	uid  string
	stop func()
	try  evidence.Try
	// unlisted means that no Service has listed the canary in time.
	unlisted bool
}

func (s *Source) hasPodLogs() bool {
	if !s.podLogs {
		_, err := os.Stat(filepath.Join(s.hostRoot, source.PodLogsDir))
		s.podLogs = err == nil
	}
	return s.podLogs
}

// trial is zero unless a canary is trying the paths, and has reported.
func (s *Source) trial(pods []evidence.Pod) evidence.Trial {
	at := slices.IndexFunc(pods, func(pod evidence.Pod) bool { return pod.Paths != 0 && pod.Active() && pod.Running })
	if at < 0 || s.api == nil {
		s.followEndpoint("")
		return evidence.Trial{}
	}
	pod := pods[at]
	trial, _ := s.guard.Do(func() evidence.Trial {
		return lastReport(filepath.Join(source.PodLogs(s.hostRoot, pod), "canary", fmt.Sprint(pod.Restarts, ".log")))
	})
	if trial.Tries == nil {
		return evidence.Trial{}
	}
	if trial.UID = pod.UID; evidence.PathEndpoint.In(pod.Paths) {
		if endpoint := s.followEndpoint(pod.UID); !endpoint.unlisted {
			trial.Tries[evidence.PathEndpoint] = endpoint.try
		}
	}
	return trial
}

// lastReport reads the last whole report in a container's log, whose lines are "TIME STREAM TAG TEXT". It is zero if there is none.
func lastReport(path string) evidence.Trial {
	const tail = 8 << 10
	file, err := os.Open(path)
	if err != nil {
		return evidence.Trial{}
	}
	defer file.Close()
	_, _ = file.Seek(-tail, io.SeekEnd) // A shorter file is read from its start.
	content, _ := io.ReadAll(io.LimitReader(file, 2*tail))
	for _, line := range slices.Backward(bytes.Split(content, []byte("\n"))) {
		var trial evidence.Trial
		if _, report, whole := bytes.Cut(line, []byte(" stdout F ")); whole && json.Unmarshal(report, &trial) == nil {
			return trial
		}
	}
	return evidence.Trial{}
}

// followEndpoint starts the calls to a canary, and ends those to any other. It returns what they have found.
func (s *Source) followEndpoint(uid string) endpointTrial {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.endpoint.uid == uid {
		return s.endpoint
	}
	if s.endpoint.stop != nil {
		s.endpoint.stop()
	}
	if s.endpoint = (endpointTrial{uid: uid}); uid != "" {
		ctx, stop := context.WithCancel(context.Background())
		s.endpoint.stop = stop
		go s.callEndpoint(ctx, uid)
	}
	return s.endpoint
}

func (s *Source) callEndpoint(ctx context.Context, uid string) {
	note := func(try evidence.Try, unlisted bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if ctx.Err() == nil {
			s.endpoint.try, s.endpoint.unlisted = try, unlisted
		}
	}
	address := ""
	for began := time.Now(); address == "" && time.Since(began) < listLimit && reach.Pause(ctx, time.Second); {
		address, _ = s.api.Endpoint(ctx, uid) // After an error it is not known to be listed, and the path is not tried.
	}
	if address == "" {
		note(evidence.Try{}, true)
		return
	}
	reach.Retry(ctx, func(try evidence.Try) { note(try, false) }, func(ctx context.Context) error {
		status, body, err := s.get(ctx, "http://"+address, true)
		if err == nil && (status != http.StatusOK || body != reach.Greeting) {
			err = errors.New("something else answers")
		}
		return reach.Explain(address, err)
	})
}
