version: "2"
run:
  build-tags: [e2e, record]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errname
    - errorlint
    - exhaustive
    - gochecknoinits
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - noctx
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    exhaustive:
      # The engine must know each name that the catalogue can use.
      explicit-exhaustive-switch: true
    errcheck:
      # Whatever writes a file checks its Close.
      exclude-functions: [(*os.File).Close, (io.Closer).Close, (net.Conn).Close, (*net/http.Server).Close, (*github.com/fsnotify/fsnotify.Watcher).Close, golang.org/x/sys/unix.Close, os.Remove, os.RemoveAll]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
