//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// A Program is one that the lab fetches, by its name in a folder of them.
type Program string

// The programs that the lab runs.
const (
	Etcd              Program = "etcd"
	APIServer         Program = "kube-apiserver"
	ControllerManager Program = "kube-controller-manager"
	Scheduler         Program = "kube-scheduler"
	Kubectl           Program = "kubectl"
	OC                Program = "oc"
	Helm              Program = "helm"
	Prometheus        Program = "prometheus"
	Promtool          Program = "promtool"
	GoReleaser        Program = "goreleaser"
	GolangciLint      Program = "golangci-lint"

	// Only nodes run these.
	kubeProxy  Program = "kube-proxy"
	coreDNS    Program = "coredns"
	kubelet134 Program = "kubelet-1.34"
	kubelet120 Program = "kubelet-1.20"
	kubelet115 Program = "kubelet-1.15"
)

// A source says where a program comes from.
type source struct {
	conda   string // package and version
	inConda string // file under bin/
	release release
}

func sourceOf(p Program) source {
	const server = "kubernetes-server=1.34.3"
	official := func(version, name, sha256 string) release {
		url := "https://dl.k8s.io/release/" + version + "/bin/linux/amd64/" + name
		return release{url: url, sha256: sha256, sums: url + ".sha256"}
	}
	onGitHub := func(repository, version, archive, sums string) release {
		dir := "https://github.com/" + repository + "/releases/download/v" + version + "/"
		return release{url: dir + archive, sums: dir + sums, member: string(p)}
	}
	switch p {
	case Etcd:
		return source{"etcd", "etcd", release{
			url:    "https://github.com/etcd-io/etcd/releases/download/v3.6.5/etcd-v3.6.5-linux-amd64.tar.gz",
			sha256: "66bad39ed920f6fc15fd74adcb8bfd38ba9a6412f8c7852d09eb11670e88cac3", member: "etcd",
		}}
	case OC:
		const dir = "https://mirror.openshift.com/pub/openshift-v4/x86_64/clients/ocp/4.20.2/"
		return source{"openshift-cli=4.20", "oc", release{url: dir + "openshift-client-linux-4.20.2.tar.gz", sums: dir + "sha256sum.txt", member: "oc"}}
	case Helm:
		const url = "https://get.helm.sh/helm-v4.2.0-linux-amd64.tar.gz"
		return source{"kubernetes-helm=4.2.0", "helm", release{url: url, sums: url + ".sha256sum", member: "helm"}}
	case Prometheus, Promtool:
		return source{"prometheus=2.34.0", string(p), onGitHub("prometheus/prometheus", "2.34.0", "prometheus-2.34.0.linux-amd64.tar.gz", "sha256sums.txt")}
	case GoReleaser:
		return source{"goreleaser=2.11.2", string(p), onGitHub("goreleaser/goreleaser", "2.11.2", "goreleaser_Linux_x86_64.tar.gz", "checksums.txt")}
	case GolangciLint:
		return source{"golangci-lint=2.12.2", string(p), onGitHub("golangci/golangci-lint", "2.12.2", "golangci-lint-2.12.2-linux-amd64.tar.gz", "golangci-lint-2.12.2-checksums.txt")}
	case Kubectl:
		return source{"kubernetes-client=1.34.3", "kubectl", official("v1.34.3", "kubectl", "ab60ca5f0fd60c1eb81b52909e67060e3ba0bd27e55a8ac147cbc2172ff14212")}
	case coreDNS:
		const archive = "coredns_1.8.4_linux_amd64.tgz"
		return source{"coredns=1.8.4", string(p), onGitHub("coredns/coredns", "1.8.4", archive, archive+".sha256")}
	case kubeProxy:
		return source{"kubernetes-node=1.34.3", string(p), official("v1.34.3", string(p), "")}
	case kubelet134:
		return source{"kubernetes-node=1.34.3", "kubelet", official("v1.34.3", "kubelet", "0e759f40bbc717c05227ae3994b77786f58f59ffa0137a34958c6b26fa5bcbbd")}
	case kubelet120:
		return source{"kubernetes-node=1.20.3", "kubelet", official("v1.20.3", "kubelet", "8efddc4a7cc63c18f1d14bcb0879b460bbbc7358304ca10dff50907c03f04c81")}
	case kubelet115:
		// This one is hyperkube, which acts as the name that it is called by.
		return source{"kubernetes=1.15.0", "kubelet", official("v1.15.0", "kubelet", "f13b9a2f840e0e18b4fa92a217c95977036113c74f56bb0652efd2e7bcbfba15")}
	default:
		return source{server, string(p), official("v1.34.3", string(p), "")}
	}
}

// Program returns the path of p. It comes from the folder NODEAGENT_LAB_BIN,
// else from micromamba, else from its official release.
func (l *Lab) Program(ctx context.Context, p Program) (string, error) {
	if dir := os.Getenv("NODEAGENT_LAB_BIN"); dir != "" {
		if _, err := os.Stat(dir); err != nil {
			return "", fmt.Errorf("NODEAGENT_LAB_BIN: %w: name a folder of Kubernetes programs, or unset it", err)
		}
		if path := filepath.Join(dir, string(p)); isFile(path) {
			return filepath.Abs(path)
		}
	}
	from := sourceOf(p)
	dir, err := l.cached(string(p)+"-"+fingerprint(from.conda, from.release.url), "fetching "+string(p), func(dir string) error {
		to := filepath.Join(dir, string(p))
		var packageErr error
		if p == Promtool { // conda-forge's Prometheus comes without it.
			if packageErr = promtoolFromDebian(ctx, dir); packageErr == nil {
				return nil
			}
		} else if _, err := exec.LookPath("micromamba"); err == nil {
			if packageErr = l.fromConda(ctx, from, to); packageErr == nil {
				return nil
			}
		}
		if err := from.release.download(ctx, to); err != nil {
			return &MissingError{Advice: fmt.Sprintf("%v\nput %s in a folder and name that in NODEAGENT_LAB_BIN, or install micromamba", errors.Join(packageErr, err), p)}
		}
		return nil
	})
	return filepath.Join(dir, string(p)), err
}

// CopyProgram puts a copy of p at that path.
func (l *Lab) CopyProgram(ctx context.Context, p Program, to string) error {
	path, err := l.Program(ctx, p)
	if err != nil {
		return err
	}
	return copyProgram(path, to)
}

// Fetch is Program for a tool of the build, which needs no lab and no root.
func Fetch(ctx context.Context, progress io.Writer, p Program) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(cache, "run-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	return (&Lab{progress: progress, cache: cache, scratch: scratch}).Program(ctx, p)
}

func (l *Lab) fromConda(ctx context.Context, from source, to string) error {
	prefix := filepath.Join(l.scratch, "conda-"+fingerprint(from.conda))
	if _, err := os.Stat(prefix); err != nil {
		if err := run(ctx, "micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", from.conda); err != nil {
			return err
		}
	}
	return copyProgram(filepath.Join(prefix, "bin", from.inConda), to)
}

// promtoolFromDebian unpacks the package, since installing it would start a server.
func promtoolFromDebian(ctx context.Context, dir string) error {
	const script = `cd "$1"
		apt-get download -qq promtool || { apt-get update -qq; apt-get download -qq promtool || apt-get download -qq prometheus; }
		dpkg-deb --fsys-tarfile ./*.deb | tar --extract --strip-components 3 ./usr/bin/promtool
		rm ./*.deb`
	return run(ctx, "sh", "-ec", script, "promtool", dir)
}

func copyProgram(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	return writeProgram(in, to)
}

func writeProgram(content io.Reader, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// outsideFiles finds files that only the user can supply, by the last part of each path. The error lets a test skip.
func outsideFiles(advice string, paths ...string) (map[string]string, error) {
	advice += ", and name that in NODEAGENT_LAB_BIN"
	dir := os.Getenv("NODEAGENT_LAB_BIN")
	if dir == "" {
		return nil, &MissingError{Advice: advice, Optional: true}
	}
	files := map[string]string{}
	for _, path := range paths {
		if files[path] = filepath.Join(dir, filepath.Base(path)); !isFile(files[path]) {
			return nil, &MissingError{Advice: "there is no " + files[path] + ": " + advice, Optional: true}
		}
	}
	return files, nil
}
