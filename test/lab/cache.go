//go:build linux

package lab

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func cacheDir() (string, error) {
	dir := os.Getenv("NODEAGENT_LAB_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w: set NODEAGENT_LAB_CACHE to a folder with 10 GB free", err)
		}
		dir = filepath.Join(base, "nodeagent-lab")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o755)
}

// cached returns the folder called name in the cache, which build fills on
// first use. A build that fails or is interrupted leaves nothing there.
func (l *Lab) cached(name, what string, build func(dir string) error) (string, error) {
	final := filepath.Join(l.cache, name)
	lock, err := os.Create(final + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	// Test packages run at once, so a lock keeps two from building the same entry.
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(final); err == nil {
		return final, nil
	}
	defer l.step(what + " (once; cached in " + l.cache + ")")()
	dir, err := l.TempDir(name)
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	if err := build(dir); err != nil {
		return "", fmt.Errorf("%s: %w", what, err)
	}
	return final, os.Rename(dir, final)
}

// fingerprint names a cache entry after all that went into it.
func fingerprint(inputs ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(inputs, "\x00"))))[:10]
}
