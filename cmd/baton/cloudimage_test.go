package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/cmd/internal/rig"
)

// container is the cloud image's start script on a machine's disk, with a code as its one secret.
func (s site) container(m *rig.Machine, code string, env ...string) *rig.Process {
	secret := filepath.Join(s.t.TempDir(), "code")
	if code != "" {
		s.check(os.WriteFile(secret, []byte(code), 0o600))
	}
	return &rig.Process{
		Args: []string{must(filepath.Abs("../../deploy/cloud/start"))(s.t)}, Log: secret + ".log",
		Env: append(append(env, "BATON_RELAY_URL="+s.URL, "BATON_CODE_FILE="+secret), m.Env...),
	}
}

// comeOnline starts a process, and waits until the link that it runs is connected.
func (s site) comeOnline(m *rig.Machine, p *rig.Process) {
	s.t.Helper()
	s.check(p.Start(s.t.Context()))
	s.t.Cleanup(p.Stop)
	if !eventually(func() bool {
		return strings.Contains(p.Output(), `msg="connected to the relay"`) && gjson.Get(s.run(m, "--json", "status"), "link.connected").Bool()
	}) {
		s.t.Fatalf("it did not connect: %s", p.Output())
	}
}

func TestTheCloudImageJoinsWhenItIsInNoAccountAndStopsInGoodOrder(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	laptop, cloud := s.add(rig.Spec{Name: "laptop"}), s.unjoined("cloud")
	script := s.container(cloud, "")
	cmd := cloud.Command(t.Context(), script.Args[0])
	cmd.Env = script.Env
	if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != exitUsage || !strings.Contains(string(out), "put a code from") {
		t.Fatalf("with no code: %v: %s", err, out)
	}

	code := s.run(laptop, "invite", "--cloud")
	for _, start := range []string{"first", "restarted", "removed"} {
		if start == "removed" {
			s.run(laptop, "machines", "remove", "builder")
			code = s.run(laptop, "invite", "--cloud")
		}
		container := s.container(cloud, code, "BATON_MACHINE_NAME=builder")
		s.comeOnline(cloud, container)
		s.lightChat(laptop, start)
		s.move(laptop, start, "--to", "builder", "--cwd", "~")
		container.Stop()
		if status := s.run(cloud, "--json", "status"); status != `{"daemon":null,"link":null}`+"\n" {
			t.Fatalf("after SIGTERM the status is %s", status)
		}
	}
}

func TestTheCloudImageBootsOnEmptyDisksWithNoLaptopOnline(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	laptop := s.add(rig.Spec{Name: "laptop"})
	code := s.run(laptop, "invite", "--cloud", "--reusable")
	laptop.Link.Stop()
	container := new(rig.Process)
	for _, disk := range []string{"disk1", "disk2"} {
		container.Stop()
		cloud := s.unjoined(disk)
		container = s.container(cloud, code)
		s.comeOnline(cloud, container)
	}
	if machines := gjson.Get(s.run(laptop, "--json", "machines"), "#.[name,online]").Raw; machines != `[["laptop",true],["cloud",true]]` {
		t.Errorf("the laptop lists %s", machines)
	}
}

func TestASupervisedLinkTakesOverFromOneThatACommandStarted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	laptop := s.add(rig.Spec{Name: "laptop"})
	s.run(laptop, "stop")
	s.run(laptop, "new")
	before := s.run(laptop, "--json", "status")
	unit := &rig.Process{Args: []string{s.Baton, "link", "--replace"}, Env: laptop.Env, Log: filepath.Join(s.Dir, "unit.log")}
	s.comeOnline(laptop, unit)
	after := s.run(laptop, "--json", "status")
	if !gjson.Get(before, "link.pid").Exists() || gjson.Get(after, "link.pid").Int() != int64(unit.PID()) ||
		gjson.Get(after, "daemon.pid").Int() != gjson.Get(before, "daemon.pid").Int() {
		t.Errorf("the unit is process %d, and the status was\n%sand is\n%s", unit.PID(), before, after)
	}
}
