package restart

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	stateFile    = "repair.json"
	stateVersion = 1
)

// loadState reads the state in dir. With no file, nothing has been tried.
func loadState(dir string) (State, error) {
	path := filepath.Join(dir, stateFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return State{Version: stateVersion}, nil
	} else if err != nil {
		return State{}, fmt.Errorf("cannot read the record of past repairs: %w", err)
	}
	var s State
	err = json.Unmarshal(content, &s)
	for _, attempt := range s.Attempts {
		if err == nil && (attempt.At.Time.IsZero() || attempt.Outcome == "") {
			err = errors.New("an attempt lacks its time or its outcome")
		}
	}
	switch {
	case s.Version > stateVersion:
		const fix = "upgrade this one, or delete the file to forget past repairs"
		return State{}, fmt.Errorf("%s is of version %d, from a newer agent: %s", path, s.Version, fix)
	case err == nil && s.Version < 1:
		err = errors.New("it has no version")
	}
	if err != nil {
		return State{}, fmt.Errorf("%s is damaged (%w): delete it to forget past repairs", path, err)
	}
	return s, nil
}

func (s *State) encode() []byte {
	content, _ := json.MarshalIndent(s, "", "  ") // Only a year past 9999 could fail.
	return append(content, '\n')
}
