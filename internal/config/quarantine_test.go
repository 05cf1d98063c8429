package config

import (
	"strings"
	"testing"
)

func TestQuarantineLimits(t *testing.T) {
	load := func(limits string) (Config, error) { return load(t, "\nquarantine: {"+limits+"}") }
	for limits, want := range map[string]int{"": 4, "maxNodes: 7": 7, `maxNodes: "7"`: 7, "maxNodes: 10%": 20} {
		if c, err := load(limits); err != nil || c.Quarantine.MaxNodes.Cap(200) != want {
			t.Errorf("%s gives %+v, %v", limits, c.Quarantine, err)
		}
	}
	for limits, want := range map[string]string{
		"maxNodes: 0":        `:2: quarantine.maxNodes: "0" is out of range: give a number from 1 to 100`,
		"maxNodes: lots":     "or a percentage such as 5%",
		"probation: 10s":     "quarantine.probation: the taint would flap",
		"probation: 3h":      "quarantine.maxProbation: 2h0m0s is less than probation",
		"movesPerMinute: 0":  "quarantine.movesPerMinute: 0 is too small",
		"movesPerMinute: 61": "give 60 or fewer",
	} {
		if _, err := load(limits); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", limits, err, want)
		}
	}
}
