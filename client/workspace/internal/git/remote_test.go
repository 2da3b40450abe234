package git

import "testing"

func TestRemoteAddresses(t *testing.T) {
	t.Parallel()
	for raw, want := range map[string]string{
		"https://me:token@example.com/a/b.git?key=1": "https://example.com/a/b.git",
		"https://token@example.com/a/b":              "https://example.com/a/b",
		"ssh://git:secret@example.com:2222/a/b":      "ssh://git@example.com:2222/a/b",
		"git@example.com:a/b.git":                    "git@example.com:a/b.git",
		"me:secret@example.com:a/b":                  "",
		"ext::sh -c true":                            "",
		"helper::example.com/a":                      "",
		"helper://example.com/a":                     "",
		"ssh://-oProxyCommand=true/a":                "",
		"-oProxyCommand=true:a":                      "",
		"/srv/git/a.git":                             "",
		"file:///srv/git/a.git":                      "",
	} {
		address, identity := parseRemote(raw)
		if address != want || want != "" && identity != "example.com/a/b" {
			t.Errorf("%s gave %q and %q; want %q", raw, address, identity, want)
		}
	}
}
