//go:build !agents

package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestImportsRunOneWay keeps the relay from the code that opens chats, the daemon from
// the network, and each part of the three from the parts that are built on it.
func TestImportsRunOneWay(t *testing.T) {
	const daemon, link = "baton/daemon/internal/", "baton/client/link/internal/"
	forbidden := map[string][]string{
		"baton/relay":           {"baton/client/link", "baton/client/workspace", "baton/daemon/internal", "baton/cmd", "crypto/hpke"},
		"baton/relay/store":     {"baton/relay/cluster"},
		"baton/relay/cluster":   {"baton/relay/store"},
		"baton/client":          {"baton/relay", "baton/daemon/internal", "baton/cmd"},
		"baton/client/move":     {"baton/client/link", "baton/client/relayproto", "baton/client/workspace", "baton/daemon/jsonrpc"},
		link + "account":        {link + "mover", link + "standby", link + "pass", link + "tunnel"},
		link + "pass":           {link + "mover", link + "standby", link + "account", link + "tunnel"},
		link + "standby":        {link + "mover", link + "account", link + "pass"},
		link + "tunnel":         {link + "mover", link + "standby", link + "pass"},
		"baton/daemon":          {"baton/client", "baton/relay", "baton/cmd", "nhooyr.io"},
		daemon + "transfer":     {daemon + "registry"},
		daemon + "registry":     {daemon + "transfer"},
		daemon + "chat":         {daemon + "registry", daemon + "transfer"},
		daemon + "harness":      {daemon + "chat"},
		"baton/daemon/jsonrpc":  {"baton/daemon/internal"},
		"baton/daemon/protocol": {"baton", "github.com/sourcegraph/jsonrpc2"},
	}
	onlyIn := map[string]string{
		"nhooyr.io/websocket": "baton/client/relayproto", "github.com/sourcegraph/jsonrpc2": "baton/daemon/jsonrpc",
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
		for library, owner := range onlyIn {
			if slices.Contains(direct, library) != (pkg == owner) && pkg != "baton/cmd/baton-bench" { // which times the stock stream
				t.Errorf("only %s may import %s; see %s", owner, library, pkg)
			}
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
