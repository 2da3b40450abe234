package registry

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// MaxName is the longest name of a chat.
const MaxName = 80

var (
	validName    = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}$`)
	notOfAName   = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
	nameRefusals = protocol.ErrorData{Reason: protocol.ReasonName}
)

// Reserve keeps a name for the chat id: the requested one or, if there is none,
// a free one like suggestion. The caller calls release when it is done, which
// frees the name unless the chat was added under it.
func (g *Registry) Reserve(id, requested, suggestion string) (name string, release func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	free := func(name string) bool { return g.names[name] == "" || g.names[name] == id }
	name = requested
	switch {
	case name == "":
		name = nameLike(suggestion, free)
	case !validName.MatchString(name):
		return "", nil, protocol.Invalidf("%.100q cannot be a chat's name: use 1 to %d letters, digits, '-', '_' or '.', and start with neither '.' nor '-'",
			name, MaxName).
			With(nameRefusals)
	case !free(name):
		return "", nil, protocol.Invalidf("the name %q is taken by another chat, or by the old copy of one (see `baton ls --here`): choose another", name).
			With(nameRefusals)
	}
	g.names[name] = id
	return name, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if e := g.entries[id]; g.names[name] == id && (e == nil || e.name != name) {
			delete(g.names, name)
		}
	}, nil
}

// nameLike makes a valid name of the last element of a path, with a number after it if need be.
func nameLike(suggestion string, free func(string) bool) string {
	base := cmp.Or(strings.TrimLeft(notOfAName.ReplaceAllString(filepath.Base(suggestion), "-"), ".-"), "chat")
	name := chatlog.Clip(base, MaxName)
	for n := 2; !free(name); n++ {
		suffix := "-" + strconv.Itoa(n)
		name = chatlog.Clip(base, MaxName-len(suffix)) + suffix
	}
	return name
}
