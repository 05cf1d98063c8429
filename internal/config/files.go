package config

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/nodeagent/nodeagent/internal/text"
)

// A fileReader reads the files of one load, enforces the size limits, and records their names and digest.
type fileReader struct {
	names  []string
	size   int
	digest [sha256.Size]byte
}

func (r *fileReader) readRaw(name string) ([]byte, error) {
	r.names = append(r.names, name)
	opened, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	content, err := io.ReadAll(io.LimitReader(opened, maxFileSize+1))
	switch r.size += len(content); {
	case err != nil:
		return nil, err
	case len(content) > maxFileSize:
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, maxFileSize>>20)
	case r.size > maxTotalSize:
		return nil, fmt.Errorf("%s brings the total size of the config's files over the limit of %d MiB", name, maxTotalSize>>20)
	}
	r.digest = sha256.Sum256(append(r.digest[:], content...))
	return content, nil
}

// readText reads a file as UTF-8, and rejects one that would take too much memory to parse.
func (r *fileReader) readText(name string) ([]byte, error) {
	content, err := r.readRaw(name)
	if err == nil {
		content, err = io.ReadAll(text.Decode(bytes.NewReader(content)))
	}
	if err == nil && estimateValues(content) > maxValues {
		return nil, fmt.Errorf("%s is over the limit of %d keys, values and commas", name, maxValues)
	}
	return content, err
}

// Reload is like Load, but returns c without parsing anything if its files have not changed.
func (c Config) Reload(name string) (Config, error) {
	var current fileReader
	for _, file := range c.Files {
		if _, err := current.readRaw(file); err != nil {
			return Load(name)
		}
	}
	if len(c.Files) > 0 && c.Files[0] == name && current.digest == c.Digest {
		return c, nil
	}
	return Load(name)
}
