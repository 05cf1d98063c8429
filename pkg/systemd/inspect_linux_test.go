package systemd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodeagent/nodeagent/test/lab"
	"github.com/nodeagent/nodeagent/test/lab/labtest"
)

const childInspects = "INSPECT_CHILD"

// inspectAndDie prints one of the host's files, and exits before Inspect returns.
func inspectAndDie(root string) {
	err := New(Options{HostRoot: root, Socket: PrivateSocket, Timeout: time.Hour}).Inspect(context.Background(), func(files *Files) {
		fmt.Println(files.ReadFile("/secret/file"))
		os.Exit(0)
	})
	fmt.Println(err)
}

func TestInspectReadsFilesAndLeavesNothing(t *testing.T) {
	for _, version := range lab.AllSystemds {
		t.Run(fmt.Sprint(version.Version), func(t *testing.T) {
			host := labtest.Host(t, lab.HostOptions{Systemd: version})
			labtest.Sh(t, host, `mkdir -m 700 /secret; cd /secret; printf 'a\0b' >file; touch -d @1.5 file; ln -s file 'a $link'; mkfifo pipe
				head -c 5000000 /dev/zero >large`)
			labtest.Check(t, connect(t, host, time.Minute).Inspect(t.Context(), func(files *Files) {
				found, err := files.Lstat("/secret/file", "/secret/a $link", "/secret", "/absent", "/secret/file/below")
				file := found["/secret/file"]
				if err != nil || len(found) != 3 || found["/secret"].Type != fs.ModeDir || found["/secret/a $link"].Type != fs.ModeSymlink ||
					file.Size != 3 || file.Modified.UnixMilli() != 1500 || time.Since(file.Changed).Abs() > time.Minute {
					t.Errorf("got %+v, %v", found, err)
				}
				got := fmt.Sprintln(files.ReadLink("/secret/a $link")) + fmt.Sprintln(files.ReadDir("/secret")) +
					fmt.Sprintln(files.ReadFile("/absent")) + fmt.Sprintln(files.ReadFile("/secret/file\nread"))
				if want := "file <nil>\n[a $link file large pipe] <nil>\n cannot read /absent\n \"/secret/file\\nread\" is not an absolute path on one line\n"; got != want {
					t.Errorf("got %s", got)
				}
				status, err := files.ReadFile("/proc/self/status")
				for _, want := range []string{"Uid:\t65534", "CapEff:\t0000000000080004", "NoNewPrivs:\t1", "Seccomp:\t2"} {
					if !strings.Contains(status, want) {
						t.Errorf("the unit lacks %q: %s, %v", want, status, err)
					}
				}
				if content, err := files.ReadFile("/secret/large"); err == nil || content != "" {
					t.Errorf("of a large file it gave %d bytes, and %v", len(content), err)
				}
			}))
			awaitNoProbeUnits(t, host)

			labtest.Check(t, connect(t, host, time.Second).Inspect(t.Context(), func(files *Files) {
				if _, err := files.ReadFile("/secret/pipe"); !errors.Is(err, ErrTimeout) {
					t.Errorf("a read that hangs gave %v", err)
				}
			}))
			awaitNoProbeUnits(t, host)

			child := asChild(host.Command(t.Context(), os.Args[0]), host, 0)
			child.Env = append(child.Env, childInspects+"=1")
			if got, err := child.CombinedOutput(); string(got) != "a\x00b <nil>\n" {
				t.Errorf("over the private socket, got %q, %v", got, err)
			}
			awaitNoProbeUnits(t, host)
		})
	}
}
