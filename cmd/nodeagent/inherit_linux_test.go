package main

import (
	"strings"
	"testing"
)

func TestCheckInheritsTheAgentsFlags(t *testing.T) {
	const agent = "run --host-root=/host --api-server= --repair=on --listen :1 --kubelet-unit k3s --api-server=https://a:1"
	for _, c := range []struct{ pid1, typed, flag, want string }{
		{agent, "", "host-root", "/host"},
		{agent, "", "api-server", "https://a:1"},
		{agent, "", "kubelet-unit", "k3s"},
		{agent, "", "lease-namespace", "nodeagent"},
		{agent, "--api-server=https://b:2", "api-server", "https://b:2"},
		{agent, "--api-server=", "api-server", ""},
		{"check --host-root=/host", "", "host-root", "/"},
		{"", "", "host-root", "/"},
	} {
		flags := checkCommand().Flags()
		if err := flags.Parse(strings.Fields(c.typed)); err != nil {
			t.Fatal(err)
		}
		if err := inheritFlags(flags, strings.Fields(c.pid1)); err != nil {
			t.Fatal(err)
		}
		if got := flags.Lookup(c.flag).Value.String(); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
