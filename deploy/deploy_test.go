package deploy

import (
	"encoding/xml"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, paths ...string) (text string) {
	t.Helper()
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
	}
	return text
}

// all returns the first group of every match, of which there must be one.
func all(t *testing.T, text, pattern string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func TestEveryAlertHasARunbookEntryAndACase(t *testing.T) {
	alerts, runbook, cases := read(t, "prometheus/alerts.yml"), read(t, "../docs/monitoring.md"), read(t, "prometheus/alerts_test.yml")
	for _, alert := range all(t, alerts, `alert: (\w+)`) {
		link := "runbook_url: docs/monitoring.md#" + strings.ToLower(alert) + "\n"
		if !strings.Contains(alerts, link) || !strings.Contains(runbook, "### "+alert+"\n") {
			t.Errorf("%s does not link to an entry of its own", alert)
		}
		if !strings.Contains(cases, link) {
			t.Errorf("%s fires in no test case", alert)
		}
	}
}

func TestEveryProblemIsDocumentedAndEveryAlertHasOne(t *testing.T) {
	problems, docs := all(t, read(t, "../relay/dashboard/problems.go"), `Name: +"(\w+)"`), read(t, "../docs/monitoring.md")
	for _, problem := range problems {
		if !strings.Contains(docs, "`"+problem+"`") {
			t.Errorf("%s is not in the docs", problem)
		}
	}
	for _, problem := range all(t, read(t, "prometheus/alerts.yml"), `problem="(\w+)"`) {
		if !slices.Contains(problems, problem) {
			t.Errorf("an alert waits for %s, which the relay never reports", problem)
		}
	}
}

func TestEverySeriesIsDocumented(t *testing.T) {
	docs := read(t, "../docs/monitoring.md")
	for _, series := range all(t, read(t, "../relay/metrics.go", "../relay/gauges.go", "../relay/clients.go"), `"(baton_\w+)"`) {
		if !strings.Contains(docs, "`"+series+"`") {
			t.Errorf("%s is not in the docs", series)
		}
	}
}

func TestTheCloudImageHasTheAgentsThatAreTested(t *testing.T) {
	tested := all(t, read(t, "../.ci/install-agents"), `(?m)^(\S+@\d\S+)$`)
	tested = slices.DeleteFunc(tested, func(p string) bool { return strings.HasPrefix(p, "acpx@") }) // a client
	if shipped := strings.Fields(all(t, read(t, "../Dockerfile"), `ARG AGENTS="(.*)"`)[0]); !slices.Equal(shipped, tested) {
		t.Errorf("the image has %s, and the tests %s", shipped, tested)
	}
}

func TestTheLaunchdAgentIsWellFormed(t *testing.T) {
	var plist struct {
		Keys []string `xml:"dict>key"`
	}
	if err := xml.Unmarshal([]byte(read(t, "launchd/baton.link.plist")), &plist); err != nil ||
		!slices.Contains(plist.Keys, "AbandonProcessGroup") {
		t.Errorf("its keys are %v: %v", plist.Keys, err)
	}
}
