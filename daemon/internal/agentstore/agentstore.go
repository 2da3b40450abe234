// Package agentstore owns what Baton knows about where Claude Code, Codex,
// Gemini and OpenCode keep their own memory of a chat, and moves that memory.
//
// A move calls a [Store] in this order:
//
//	source                            target
//	Export, while the chat runs       Seed, if the chat was here before
//	(the agent exits)
//	Export                            Prepare
//	                                  (the commit record, holding the Plan)
//	                                  Activate
//	SetAside, on commit
//
// Bytes travel unchanged, and the target rewrites them. The caller must:
//
//   - end the chat's agent process before the last Export, and before Activate
//     and SetAside: a process that has the chat open never sees new turns;
//   - make one call at a time for each chat;
//   - refuse an arriving agent session id that another of its chats uses;
//   - start the agent in the chat's folder, with symlinks resolved: Codex takes
//     its sandbox from the process's folder, and Gemini its store;
//   - call [Refresh] before starting the agent for a chat, and [Shelter] around each load;
//   - set the mode and the model after each load: Codex and Gemini forget them,
//     and Claude Code takes up whatever mode the sender left in the transcript.
//
// A [Catalog] finds the chats that a person began in an agent's own CLI.
//
// The package never reads this process's environment.
//
// # Map
//
//	Each agent      claude*, codex*, gemini*, opencode*
//	A move          layout (which files), export, install, rewrite (a transcript's edits), headstart (those made early),
//	                untrusted (what a cloud machine may not choose), revive (under a new id)
//	Afterwards      aside, sent and prune (the copy that stays), refresh (against the agent's own sweep)
//	Project memory  shared, shared_move
//	Other programs  catalog (chats to adopt), watch, holder (who has one open), turns, ui, ui_codex
//	An agent's run  command, env, startup (the files that it reads only then)
//	Reading         files, glob, records, ends, checkout
package agentstore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"baton/daemon/internal/agent"
	"baton/daemon/protocol"
)

// A Store is one agent's memory on this machine.
type Store interface {
	// Export lists the chat's own files and does not copy them. The caller sends
	// the first Size bytes of each.
	// A chat that the agent has no record of gives a [Missing] warning.
	//
	// Some files are made in scratch, which the caller owns: a copy of the
	// project's memory and the chat's plans, what Codex has compressed or keeps in
	// databases, and OpenCode's export. Pass "" while the chat still runs, and
	// those are left out.
	Export(ctx context.Context, chat Chat, scratch string) (Export, error)

	// Prepare rewrites the files under bundle/native for chat.Cwd, which must
	// exist, into flushed temporary files that the agent does not see. It does
	// not change the bundle and skips what is not this chat's. After an error
	// nothing is left; otherwise the caller activates or discards the plan.
	// The chat's id and from may come straight from an untrusted bundle.
	Prepare(ctx context.Context, chat Chat, from Origin, bundle string) (Plan, []Warning, error)

	// Activate makes the prepared files the only copy that the agent finds, and
	// moves any other into aside. It merges the files that chats share, but an
	// untrusted chat's project memory waits in aside: see [ListHeld]. It may be
	// repeated after a crash, and does nothing once it has succeeded or if the
	// plan is empty.
	Activate(ctx context.Context, plan Plan, aside string) error

	// SetAside moves every copy of the chat out of the agent's sight into aside,
	// a folder for this chat alone that may be on another file system. It may be
	// repeated, but not once the chat has come back. Nothing in aside is ever
	// overwritten, so one folder can serve all of a chat's moves.
	SetAside(ctx context.Context, chat Chat, aside string) error

	// Seed guesses what the machine at from holds of a chat that SetAside put in
	// aside, and writes it, unflushed, under bundle. It returns the files that it
	// wrote: none if aside is empty, and none that existed. The caller verifies
	// them by hash, and removes those that the source does not list.
	Seed(ctx context.Context, id, aside string, from Origin, bundle string) ([]protocol.BundleFile, error)
}

// A Chat is a chat as its agent knows it.
type Chat struct {
	ID  string `json:"id"`  // the agent's session id
	Cwd string `json:"cwd"` // the folder it works in on this machine
	// Untrusted marks a chat that arrives from a machine that may not steer other chats.
	Untrusted bool `json:"untrusted,omitempty"`
}

// An Export is what travels of a chat.
type Export struct {
	Files    []protocol.BundleFile // sorted by Path; a transcript ends with its last whole line
	Origin   Origin
	Warnings []Warning
	// LeftBehind names what the agent keeps for this chat that cannot travel.
	// Each entry completes "Left behind: ", and is safe to print.
	LeftBehind []string
}

// Label returns the label in the path of a file of a bundle: native/<label>/<path relative to a default home>.
func Label(path string) string {
	label, _, _ := strings.Cut(strings.TrimPrefix(path, nativeDir+"/"), "/")
	return label
}

// An Origin says where a machine keeps a chat, so that another can rewrite
// the paths that the chat holds. Any field may be empty.
type Origin struct {
	Dir    string `json:"dir,omitempty"` // the agent's folder for the project
	Cwd    string `json:"cwd,omitempty"`
	Memory string `json:"memory,omitempty"` // the folder of the project's memory
}

// OriginOf derives the origin of a bundle that has none from the source paths
// in its manifest and from the chat's folder there.
func OriginOf(family, id, cwd string, sources []string) Origin {
	origin := Origin{Cwd: cwd}
	l, ok := layouts[family]
	if !ok || l.checkID(id) != nil {
		return origin
	}
	depth := strings.Count(l.transcript().pattern, "/") + 1
	for _, source := range sources {
		names := strings.Split(source, "/")
		cut := max(len(names)-depth, 0)
		if rel := path.Join(names[cut:]...); l.transcript().matches(id, rel) {
			origin.Dir = l.projectDir(strings.Join(names[:cut], "/"), rel)
			break
		}
	}
	return origin
}

// A Warning tells the person about memory that did not travel whole.
type Warning struct {
	Kind WarningKind `json:"kind"`
	Text string      `json:"text"` // one sentence, safe to print
}

// A WarningKind says what a [Warning] means for the chat.
type WarningKind string

// The kinds of warning.
const (
	Missing  WarningKind = "missing"  // no memory: usual before a chat's first prompt, a loss after it
	Damaged  WarningKind = "damaged"  // the agent may have lost earlier turns
	Torn     WarningKind = "torn"     // a half-written last record stayed behind
	Skipped  WarningKind = "skipped"  // a side file stayed behind; an Export has it in LeftBehind
	Conflict WarningKind = "conflict" // a shared file differs here, and both are kept
	Held     WarningKind = "held"     // changes to the project's memory wait for the person
)

func warnf(kind WarningKind, format string, args ...any) Warning {
	return Warning{kind, fmt.Sprintf(format, args...)}
}

// nameSome quotes the first few of some files, and counts the rest.
func nameSome(files []string) string {
	const named = 5
	var quoted []string
	for _, file := range files[:min(len(files), named)] {
		quoted = append(quoted, fmt.Sprintf("%.200q", file))
	}
	if len(files) > named {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(files)-named)
	}
	return strings.Join(quoted, ", ")
}

var (
	// ErrNoStore means that Baton does not know where a family keeps its chats.
	ErrNoStore = errors.New("no known store")
	// ErrBadID means that a session id cannot name a chat of that agent.
	ErrBadID = errors.New("unusable agent session id")
	// ErrPartial means that Activate failed in part, and the agent can load the chat all the same.
	ErrPartial = errors.New("the chat's history arrived, but not all that goes with it")
)

// Open returns the store of the agent that argv starts with the environment
// env, given as "KEY=value". The family is "claude", "codex", "gemini" or
// "opencode"; any other gives [ErrNoStore]. Open touches no file.
func Open(family string, argv, env []string) (Store, error) {
	s, err := openFiles(family, env)
	switch {
	case err != nil:
		return nil, err
	case s.layout == &codex:
		return newCodexStore(s.root, argv, env), nil
	case s.layout == &openCode:
		return newOpenCodeStore(s.root, argv, env), nil
	}
	return s, nil
}

func openFiles(family string, env []string) (*fileStore, error) {
	l, ok := layouts[family]
	if !ok {
		return nil, fmt.Errorf("%w for agent family %q", ErrNoStore, family)
	}
	root := filepath.Join(agent.Getenv(env, "HOME"), l.home)
	if dir := agent.Getenv(env, l.rootVar); dir != "" {
		root = filepath.Join(dir, l.rootSuffix)
	}
	if !filepath.IsAbs(root) {
		return nil, fmt.Errorf("cannot tell where %s keeps its chats: set HOME or %s to an absolute path", l.name, l.rootVar)
	}
	return &fileStore{l, root, env}, nil
}

// Owns reports whether a bundle path names one of the chat's own files. All of
// its arguments may be untrusted.
func Owns(family, id, bundlePath string) bool {
	l, ok := layouts[family]
	if !ok || l.checkID(id) != nil || !validPath(bundlePath) {
		return false
	}
	if bundlePath == sharedPath {
		return l.memory != nil
	}
	for _, p := range l.parts {
		if rel, ok := strings.CutPrefix(bundlePath, l.bundleDir(p)+"/"); ok && p.matches(id, rel) {
			return true
		}
	}
	return false
}

// Folder returns where the agent works on a chat now, which is not chat.Cwd if
// it has entered or left a worktree.
func Folder(store Store, chat Chat) (string, error) {
	s, ok := store.(*fileStore)
	if !ok || s.layout.folder == nil || s.layout.checkID(chat.ID) != nil {
		return chat.Cwd, nil
	}
	transcript, err := s.layout.pickTranscript(s.root, chat.ID, s.likelyProject(chat.Cwd))
	if err != nil || transcript == "" {
		return chat.Cwd, err
	}
	return s.layout.folder(filepath.Join(s.root, transcript), chat.Cwd)
}

// ResumeCommand returns the argv that continues a chat in the agent's own CLI,
// to be run in the chat's folder. It is nil for an unknown family or a bad id.
func ResumeCommand(family, id string) []string {
	l, ok := layouts[family]
	if !ok || l.checkID(id) != nil {
		return nil
	}
	return append(strings.Fields(l.resume), id)
}

// AnnouncesFolder reports whether the agent itself tells the model, in words,
// that its folder has changed.
func AnnouncesFolder(family string) bool {
	l, ok := layouts[family]
	return ok && l.announcesFolder
}
