package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/cmd/internal/rig"
)

func TestTheCloudImageJoinsOnceAndStopsInGoodOrder(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	laptop := s.add(rig.Spec{Name: "laptop"})
	cloud := must(rig.NewMachine(s.Baton, s.Dir, rig.Spec{Name: "cloud"}))(t)
	t.Cleanup(cloud.Close)
	script, code := must(filepath.Abs("../../deploy/cloud/start"))(t), filepath.Join(s.Dir, "code")
	cloud.Env = append(cloud.Env, "BATON_RELAY_URL="+s.URL, "BATON_CODE_FILE="+code, "BATON_MACHINE_NAME=builder")
	if out, err := cloud.Command(t.Context(), script).CombinedOutput(); err == nil ||
		!strings.Contains(string(out), "put a code from") {
		t.Fatalf("with no code: %v: %s", err, out)
	}

	s.check(os.WriteFile(code, []byte(s.run(laptop, "invite", "--cloud")), 0o600))
	for _, chat := range []string{"first", "second"} { // the second start finds a used code
		container := &rig.Process{Args: []string{script}, Env: cloud.Env, Log: filepath.Join(s.Dir, chat+".log")}
		s.check(container.Start(t.Context()))
		t.Cleanup(container.Stop)
		// Only the link that stays logs here.
		if !eventually(func() bool {
			return strings.Contains(container.Output(), "level=") &&
				gjson.Get(s.run(cloud, "--json", "status"), "link.connected").Bool()
		}) {
			t.Fatalf("it did not connect: %s", container.Output())
		}
		s.lightChat(laptop, chat)
		s.move(laptop, chat, "--to", "builder", "--cwd", "~")
		container.Stop()
		if status := s.run(cloud, "--json", "status"); status != `{"daemon":null,"link":null}`+"\n" {
			t.Fatalf("after SIGTERM the status is %s", status)
		}
	}
}
