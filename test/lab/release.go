//go:build linux

package lab

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
)

// A release is a program as its makers publish it.
type release struct {
	url    string
	sha256 string // pinned here; else taken from sums
	sums   string // the makers' checksum file
	member string // the program's name, when url is a .tar.gz
}

func (r release) download(ctx context.Context, to string) error {
	want, err := r.checksum(ctx)
	if err != nil {
		return err
	}
	content, err := fetch(ctx, r.url)
	if err != nil {
		return err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(content)); got != want {
		return fmt.Errorf("%s has the checksum %s, not %s", r.url, got, want)
	}
	if r.member == "" {
		return writeProgram(bytes.NewReader(content), to)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return fmt.Errorf("%s: %w", r.url, err)
	}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if err != nil {
			return fmt.Errorf("looking for %s in %s: %w", r.member, r.url, err)
		}
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == r.member {
			return writeProgram(archive, to)
		}
	}
}

func (r release) checksum(ctx context.Context) (string, error) {
	if r.sha256 != "" {
		return r.sha256, nil
	}
	sums, err := fetch(ctx, r.sums)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(sums)) {
		if fields := strings.Fields(line); len(fields) == 1 || len(fields) == 2 && fields[1] == path.Base(r.url) {
			return fields[0], nil
		}
	}
	return "", fmt.Errorf("%s has no checksum for %s", r.sums, path.Base(r.url))
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
