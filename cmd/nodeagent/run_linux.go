package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/pprof"
	"time"

	"github.com/go-logr/zapr"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"

	"github.com/nodeagent/nodeagent/internal/agent"
	"github.com/nodeagent/nodeagent/internal/remedy"
)

func runCommand() *cobra.Command {
	flags := nodeFlags{Options: agent.Options{Mode: remedy.Off, Canary: remedy.Off, Quarantine: remedy.Off, MovePods: remedy.Off, History: remedy.Off}}
	var listen string
	var profiling bool
	level, format := "info", "json"
	cmd := &cobra.Command{
		Use: "run", Short: "Watch this node, and report its problems as conditions and events", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			flags.Log = newLogger(cmd.ErrOrStderr(), level, format)
			if flags.MovePods != remedy.Off && flags.Quarantine == remedy.Off {
				return fmt.Errorf("--move-pods=%s needs --quarantine: with no taint, the pods would come back to this node", flags.MovePods)
			}
			if flags.podToken && !cmd.Flags().Changed("history") {
				flags.History = remedy.On
			}
			if err := flags.resolve(true); err != nil {
				return err
			}
			tuneRuntime()
			a := agent.New(flags.Options)
			err := serve(cmd.Context(), listen, a.Handler(), profiling)
			if err != nil && cmd.Flags().Changed("listen") {
				return err
			} else if err != nil {
				flags.Log.Warn("serving no health checks or metrics", zap.Error(err))
			}
			flags.Log.Info("starting", zap.String("version", flags.Version), zap.String("node", flags.NodeName), zap.String("repair", string(flags.Mode)))
			a.Run(cmd.Context())
			flags.Log.Info("stopped")
			return nil
		},
	}
	flags.addTo(cmd)
	choose(&flags.Mode, remedy.Off, remedy.DryRun, remedy.On).addTo(cmd, "repair", "", "whether to try the config's repair.actions on a fault that a test shows")
	choose(&flags.Canary, remedy.Off, remedy.On).addTo(cmd, "canary", "", "whether to test the node with a pod of the agent's own")
	choose(&flags.Quarantine, remedy.Off, remedy.DryRun, remedy.On).addTo(cmd, "quarantine", "", "whether to taint a node that cannot start pods")
	choose(&flags.History, remedy.Off, remedy.On).addTo(cmd, "history", "", "whether to keep a record of each incident in --lease-namespace; --pod-token turns it on")
	choose(&flags.MovePods, remedy.Off, remedy.DryRun, remedy.On).addTo(cmd, "move-pods", "", "whether to delete a tainted node's stuck pods when that loses no data")
	choose(&level, "debug", "info", "warn", "error").addTo(cmd, "log-level", "", "lowest level to log")
	choose(&format, "json", "text").addTo(cmd, "log-format", "", "log format")
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:20258", "`address` for /healthz, /readyz and /metrics, or empty for none")
	cmd.Flags().BoolVar(&profiling, "profiling", false, "also serve Go's profiles, under /debug/pprof/")
	return cmd
}

func newLogger(out io.Writer, levelName, format string) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	encoder := zapcore.NewJSONEncoder(encoding)
	if format == "text" {
		encoder = zapcore.NewConsoleEncoder(encoding)
	}
	level, _ := zapcore.ParseLevel(levelName) // The flag accepts only valid levels.
	log := zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), level))
	klog.SetLogger(zapr.NewLogger(log.Named("client-go")))
	return log
}

// serve starts the HTTP server, which runs until the process exits.
func serve(ctx context.Context, address string, mux *http.ServeMux, profiling bool) error {
	if address == "" {
		return nil
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w: give --listen a free HOST:PORT, or an empty value to serve nothing", err)
	}
	if profiling {
		mux.HandleFunc("GET /debug/pprof/{name}", serveProfile)
	}
	go func() { _ = agent.NewServer(mux).Serve(listener) }()
	return nil
}

// serveProfile replaces net/http/pprof, which links html/template and so would add megabytes to every agent.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if profile := pprof.Lookup(name); profile != nil {
		_ = profile.WriteTo(w, 0) // A write fails only if the client has disconnected.
		return
	}
	if name != "profile" {
		http.NotFound(w, r)
		return
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-r.Context().Done():
	case <-time.After(30 * time.Second):
	}
}
