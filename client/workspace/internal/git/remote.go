package git

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// MaxRemotes bounds the remotes that travel.
const MaxRemotes = 16

// A Remote is a git remote on the network, without its credentials.
type Remote struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// Remotes returns those of the checkout's remotes that may travel.
func (c Config) Remotes() []Remote {
	var remotes []Remote
	for _, name := range c.Sections("remote", "url") {
		remotes = append(remotes, Remote{name, c["remote."+name+".url"]})
	}
	return CleanRemotes(remotes)
}

// CleanRemotes strips credentials, and drops each remote that is a local path
// or could make git run a program.
func CleanRemotes(remotes []Remote) []Remote {
	var clean []Remote
	for _, remote := range remotes {
		if address, _ := parseRemote(remote.URL); address != "" && ValidRefName(remote.Name) && len(clean) < MaxRemotes {
			clean = append(clean, Remote{remote.Name, address})
		}
	}
	return clean
}

var (
	scpAddress = regexp.MustCompile(`^(?:\w[\w.-]*@)?(\w[\w.-]*):([\w~/.][[:graph:]]*)$`)
	sshWord    = regexp.MustCompile(`^[\w:][\w.:-]*$`) // cannot be taken for an option
)

// parseRemote returns a remote's address without credentials, and a form of it
// that is the same over ssh and https. Both are "" for any other transport.
func parseRemote(raw string) (address, identity string) {
	identify := func(host, path string) string {
		return strings.ToLower(host + "/" + strings.TrimSuffix(strings.Trim(path, "/"), ".git"))
	}
	if !strings.Contains(raw, "://") {
		if m := scpAddress.FindStringSubmatch(raw); m != nil && !strings.Contains(m[2], "@") {
			return raw, identify(m[1], m[2])
		}
		return "", ""
	}
	u, err := url.Parse(raw)
	if err != nil || !slices.Contains([]string{"https", "http", "ssh", "git"}, u.Scheme) || !sshWord.MatchString(u.Hostname()) {
		return "", ""
	}
	clean := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	if user := u.User.Username(); u.Scheme == "ssh" && sshWord.MatchString(user) {
		clean.User = url.User(user) // over https, the user name is often a token
	}
	return clean.String(), identify(u.Hostname(), u.Path)
}

// RemoteFor returns this checkout's name for another machine's remote, or "".
func (c Config) RemoteFor(theirs Remote) string {
	_, want := parseRemote(theirs.URL)
	var name string
	for _, ours := range c.Remotes() {
		if _, have := parseRemote(ours.URL); have == want && (name == "" || ours.Name == theirs.Name) {
			name = ours.Name
		}
	}
	return name
}
