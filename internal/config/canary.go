package config

import "time"

func (d document) checkCanary(f file) error {
	if period := f.Canary.Period; period != 0 && period < time.Minute {
		return d.at("canary", "period").errorf("each run costs the API server about ten writes: give 1m or more, or leave it out")
	}
	if f.Canary.Timeout > 9*time.Minute {
		return d.at("canary", "timeout").errorf("the kubelet stops a canary after ten minutes: give 9m or less")
	}
	if f.Canary.Timeout <= 2*f.Thresholds.CanaryGrace {
		return d.at("canary", "timeout").errorf("it must be more than twice thresholds.canaryGrace, or a canary that hangs with no error is never reported")
	}
	return nil
}
