//go:build agents

package agenttest_test

import (
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"

	"baton/daemon/agenttest"
)

func init() { sandbox = agenttest.Sandbox }

func TestSandboxHidesTheMachine(t *testing.T) {
	if links, err := net.Interfaces(); err != nil {
		t.Error(err)
	} else {
		for _, link := range links {
			if up := link.Flags&net.FlagUp != 0; up != (link.Name == "lo") {
				t.Errorf("interface %s: up is %v", link.Name, up)
			}
		}
	}
	if env := os.Environ(); len(env) != 4 {
		t.Errorf("environment: %q", env)
	}
	if u, err := user.Current(); err == nil {
		if dotFiles, _ := filepath.Glob(filepath.Join(u.HomeDir, ".*rc")); dotFiles != nil {
			t.Errorf("the real home shows %q", dotFiles)
		}
	}
	for name, want := range map[string]bool{"git": true, "sh": true, "node": true, "claude": false, "codex": false} {
		if _, err := exec.LookPath(name); (err == nil) != want {
			t.Errorf("looking for %s on PATH: %v", name, err)
		}
	}
}
