//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// savePatience bounds the wait for each thing that is saved, since it may be what has hung.
const savePatience = 45 * time.Second

// A saver returns files by their paths. Where it cannot read one, the file has the error.
type saver func(context.Context) map[string]string

func (l *Lab) onSave(save saver) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.savers = append(l.savers, save)
}

// Save writes the journals of the lab's machines and the cluster's objects to bin/failed/NAME in the
// project's folder, for a look after the lab has closed. It returns that folder. 'nodeagent analyze' reads it.
func (l *Lab) Save(ctx context.Context, name string) (string, error) {
	ctx = context.WithoutCancel(ctx)
	source, err := SourceDir(ctx)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(source, "bin/failed", filepath.Clean("/"+name))
	l.mu.Lock()
	savers := slices.Clone(l.savers)
	l.mu.Unlock()
	var jobs []func() error
	for _, save := range savers {
		jobs = append(jobs, func() error {
			ctx, cancel := context.WithTimeout(ctx, savePatience)
			defer cancel()
			return writeFiles(dir, save(ctx))
		})
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	return dir, together(jobs...)
}

// Explain adds to a program's error the folder to which it has saved the lab. Ctrl-C saves nothing.
func (l *Lab) Explain(ctx context.Context, name string, err error) error {
	if _, missing := errors.AsType[*MissingError](err); err == nil || missing || ctx.Err() != nil {
		return err
	}
	dir, saveErr := l.Save(ctx, name)
	if saveErr != nil {
		return errors.Join(err, saveErr)
	}
	return fmt.Errorf("%w\nThe journals and the cluster's objects are in %s", err, dir)
}

func orError(printed string, err error) string {
	if err != nil {
		printed += "\nlab: " + err.Error() + "\n"
	}
	return printed
}

const wholeJournal = "journalctl --quiet --no-pager --all --output short-iso-precise"

func (n *Node) save(ctx context.Context) map[string]string {
	dir := "nodes/" + n.Name + "/"
	return map[string]string{
		dir + "console.txt": n.vm.Log(),
		dir + "journal.log": orError(n.Sh(ctx, wholeJournal)),
		dir + "pods.txt":    orError(n.Sh(ctx, "find /var/log/pods -name '*.log' -size +0 -exec tail --verbose --lines 2000 {} +")),
	}
}

func (h *Host) saver(name string) saver {
	return func(ctx context.Context) map[string]string {
		return map[string]string{"nodes/" + name + "/journal.log": orError(h.Sh(ctx, wholeJournal+" --lines 100000"))}
	}
}

func (c *Cluster) save(ctx context.Context) map[string]string {
	const kinds = "nodes,pods,events,replicasets,deployments,daemonsets,services,endpointslices,leases,configmaps,persistentvolumeclaims"
	files := map[string]string{"cluster/objects.yaml": orError(c.Kubectl(ctx, "get", kinds, "--all-namespaces", "--output", "yaml"))}
	for program, process := range c.processes {
		files["cluster/"+string(program)+".txt"] = process.Log()
	}
	return files
}
