package taint

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	installQuarantine = "QUARANTINE=on, or Helm's quarantine=on"
	installDryRun     = "QUARANTINE=dry-run, or Helm's quarantine=dry-run"
	installMovePods   = "MOVE_PODS=on, or Helm's movePods=on"
)

// nameOption says which option of the install gives a right that RBAC has refused.
// A host service's flags are set apart from the install, so the two can disagree.
func nameOption(err error, option string) error {
	// A policy's refusal can have the same status, but not these words.
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), " in API group ") {
		return fmt.Errorf("install with %s, and give a host service --pod-token: %w", option, err)
	}
	return err
}
