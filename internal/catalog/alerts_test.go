package catalog

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestEachAlertHasItsRunbook(t *testing.T) {
	var rules struct {
		Spec struct {
			Groups []struct {
				Rules []struct {
					Alert               string
					Labels, Annotations map[string]string
				}
			}
		}
	}
	content, err := os.ReadFile("../../deploy/components/monitoring/alerts.yaml")
	if err == nil {
		err = yaml.Unmarshal(content, &rules)
	}
	if err != nil {
		t.Fatal(err)
	}
	severities := map[string]string{}
	for _, alert := range Alerts() {
		severities[alert.Name] = strings.TrimPrefix(alert.Severity, "as asked")
	}
	for _, rule := range rules.Spec.Groups[0].Rules {
		_, page, _ := strings.Cut(rule.Annotations["runbook_url"], "/docs/")
		severity, known := severities[rule.Alert]
		if !known || severity != rule.Labels["severity"] || page != "alerts.md#"+strings.ToLower(rule.Alert) && page != "reasons.md#{{ $labels.reason | toLower }}" {
			t.Errorf("%s is not as in the catalogue: %+v", rule.Alert, rule)
		}
		delete(severities, rule.Alert)
	}
	if len(severities) > 0 {
		t.Errorf("no rule is for %v", severities)
	}
}
