//go:build tools

package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// try runs a tool with an environment of its own.
func try(t *testing.T, env []string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "XDG_RUNTIME_DIR=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func run(t *testing.T, env []string, args ...string) string {
	t.Helper()
	out, err := try(t, env, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", args, err, out)
	}
	return out
}

func TestPrometheusRules(t *testing.T) {
	run(t, nil, "promtool", "check", "config", "prometheus/prometheus.yml")
	run(t, nil, "promtool", "test", "rules", "prometheus/alerts_test.yml")
}

func TestComposeHasNoDefaultPasswordAndOnePublicPort(t *testing.T) {
	config := []string{"docker-compose", "--env-file", os.DevNull, "--profile", "cloud", "config"}
	if out, err := try(t, nil, config...); err == nil || !strings.Contains(out, "put a password for Grafana") {
		t.Errorf("with no password: %v\n%s", err, out)
	}
	out := run(t, []string{"GRAFANA_PASSWORD=secret"}, config...)
	if public := strings.Count(out, "published:") - strings.Count(out, "host_ip: 127.0.0.1"); public != 1 {
		t.Errorf("%d ports are public:\n%s", public, out)
	}
}

func TestKubernetesAdmitsEveryPodAsRestricted(t *testing.T) {
	t.Parallel()
	out := run(t, nil, "check/kubernetes")
	if strings.Count(out, "pod/baton-relay-") != 3 || strings.Count(out, "pod/baton-nats-") != 3 {
		t.Errorf("there are not three pods of each kind:\n%s", out)
	}
}

func TestKubernetesSettings(t *testing.T) {
	out := run(t, nil, "kubectl", "kustomize", "kubernetes")
	if strings.Contains(out, "kind: Secret") || strings.Count(out, "kind: PodDisruptionBudget") != 2 {
		t.Errorf("there is a secret, or a budget is missing:\n%s", out)
	}
	flags := read(t, "../cmd/baton/relayflags.go")
	for _, variable := range all(t, out, `BATON_(\w+):`) {
		if !strings.Contains(flags, `"`+strings.ToLower(strings.ReplaceAll(variable, "_", "-"))+`"`) {
			t.Errorf("BATON_%s is not the variable of a flag", variable)
		}
	}

	const password = "12e4b0" // which looks like a number
	t.Setenv("POD_NAME", "baton-nats-0")
	for _, variable := range regexp.MustCompile(`name: (\w+)\s+value: '(.*)'`).FindAllStringSubmatch(out, -1) {
		t.Setenv(variable[1], strings.ReplaceAll(variable[2], "$(PASSWORD)", password))
	}
	o, err := server.ProcessConfigFile("kubernetes/nats.conf")
	if err != nil {
		t.Fatal(err)
	}
	if o.Password != password || o.Cluster.Password != password || len(o.Routes) != 3 || !o.SyncAlways {
		t.Errorf("NATS would run with %+v", o)
	}
}

func TestSystemdUnits(t *testing.T) {
	// The program of a unit must exist.
	relay := filepath.Join(t.TempDir(), "baton-relay.service")
	unit := strings.Replace(read(t, "systemd/baton-relay.service"), "ExecStart=baton", "ExecStart=true", 1)
	if err := os.WriteFile(relay, []byte(unit), 0o644); err != nil {
		t.Fatal(err)
	}
	// A setting that systemd does not know is only a warning, so it must say nothing.
	for _, args := range [][]string{{relay}, {"--user", "systemd/baton-link.service"}} {
		if out := run(t, nil, append([]string{"systemd-analyze", "verify"}, args...)...); strings.Contains(out, "baton-") {
			t.Errorf("%s: %s", args, out)
		}
	}
	run(t, nil, "systemd-analyze", "security", "--offline=true", "--threshold=20", relay)
}
