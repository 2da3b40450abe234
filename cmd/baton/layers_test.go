//go:build !agents

package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestImportsRunOneWay keeps the relay from the code that opens chats, and the daemon from the network.
func TestImportsRunOneWay(t *testing.T) {
	forbidden := map[string][]string{
		"baton/relay":           {"baton/client/link", "baton/client/workspace", "baton/daemon/internal/chatlog", "baton/cmd", "crypto/hpke"},
		"baton/client":          {"baton/relay", "baton/daemon/internal/chatlog", "baton/cmd"},
		"baton/daemon":          {"baton/client", "baton/relay", "baton/cmd", "nhooyr.io"},
		"baton/daemon/protocol": {"baton"},
	}
	within := func(pkg, tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") }
	listing := must(exec.Command("go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`,
		"baton/...").Output())(t)
	for line := range strings.Lines(string(listing)) {
		parts := strings.Split(line, ";")
		pkg, direct, all := parts[0], strings.Fields(parts[1]), strings.Fields(parts[2])
		if strings.HasSuffix(pkg, "test") {
			continue // a test's helper may build a whole system
		}
		if slices.Contains(direct, "nhooyr.io/websocket") != (pkg == "baton/client/relayproto") {
			t.Errorf("only baton/client/relayproto may import the WebSocket library; see %s", pkg)
		}
		for tree, banned := range forbidden {
			for _, ban := range banned {
				// The standard library's TLS has its own use for HPKE.
				imports := all
				if !strings.HasPrefix(ban, "baton") {
					imports = direct
				}
				if i := slices.IndexFunc(imports, func(p string) bool { return within(p, ban) }); i >= 0 && within(pkg, tree) {
					t.Errorf("%s imports %s", pkg, imports[i])
				}
			}
		}
	}
}
