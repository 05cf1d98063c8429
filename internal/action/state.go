package action

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nodeagent/nodeagent/internal/remedy/restart"
)

const (
	stateFile    = "repair.json"
	stateVersion = 1
)

// loadState reads the state in dir. With no file, nothing has been tried.
func loadState(dir string) (restart.State, error) {
	path := filepath.Join(dir, stateFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return restart.State{Version: stateVersion}, nil
	} else if err != nil {
		return restart.State{}, fmt.Errorf("cannot read the record of past repairs: %w", err)
	}
	var s restart.State
	err = json.Unmarshal(content, &s)
	for _, attempt := range s.Attempts {
		if err == nil && (attempt.At.Time.IsZero() || attempt.Outcome == "") {
			err = errors.New("an attempt lacks its time or its outcome")
		}
	}
	switch {
	case s.Version > stateVersion:
		const fix = "upgrade this one, or delete the file to forget past repairs"
		return restart.State{}, fmt.Errorf("%s is of version %d, from a newer agent: %s", path, s.Version, fix)
	case err == nil && s.Version < 1:
		err = errors.New("it has no version")
	}
	if err != nil {
		return restart.State{}, fmt.Errorf("%s is damaged (%w): delete it to forget past repairs", path, err)
	}
	return s, nil
}

func saveState(dir string, s restart.State) error {
	content, err := json.MarshalIndent(s, "", "  ")
	if err == nil {
		err = writeDurably(filepath.Join(dir, stateFile), append(content, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot record a repair (%w): make %s writable, with some room", err, dir)
	}
	return nil
}

// writeDurably leaves the old file or the new one, whenever the power fails.
func writeDurably(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
