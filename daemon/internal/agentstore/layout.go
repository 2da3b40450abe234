package agentstore

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

// nativeDir is the folder of a bundle that holds the agent's files.
const nativeDir = "native"

var layouts = map[string]*layout{"claude": &claude, "codex": &codex, "gemini": &gemini, "opencode": &openCode}

// A layout describes where one agent keeps a chat. Its paths use slashes and
// are relative to the store's root.
type layout struct {
	name       string // for people
	home       string // the root, relative to a default home
	rootVar    string // the variable that moves the root
	rootSuffix string // what the agent appends to that variable
	rootless   bool   // its bundle paths leave out home

	// parts is the allow-list of what travels. The first is the transcript.
	parts []part
	// former are older forms of the transcript, which do not travel but are set aside with it.
	former []part
	// locate, if set, finds the transcript, which may have another name here than
	// the one that it travels under. It returns "" if there is none.
	locate func(root, id string) (rel string, err error)
	// validID narrows the ids that the agent can have made.
	validID func(id string) bool
	// project names the folder in which the agent looks for cwd's chats. It is
	// nil if the folder of a chat plays no part in where it is kept.
	project func(s *fileStore, cwd string) (string, error)
	// claim, if set, makes sure that the agent will pick that name for cwd.
	claim func(s *fileStore, project, cwd string) error
	// isChat, if set, tells by a transcript's head whose it is: its name does not.
	isChat func(head []byte, id string) bool
	// vet, if set, finds in a transcript's head what would spoil a move.
	vet func(head []byte) ([]Warning, error)
	// memory, if set, returns the folder of what the agent remembers of cwd's project.
	memory func(s *fileStore, cwd string) string
	// plans, if set, tells by a transcript which files of the plans folder are the chat's.
	plans func(transcript string) (isOurs func(name string) bool, err error)
	// folder, if set, returns where a chat that was in cwd works now.
	folder func(transcript, cwd string) (string, error)
	// screen, if set, keeps the items that may travel, and names all that stays behind.
	screen func(ctx context.Context, s *fileStore, chat Chat, items []item) (kept []item, left []string, err error)
	// mend, if set, repairs the chat's files before their last export.
	mend func(s *fileStore, chat Chat) error
	// leaves, if set, names what stays behind, at a cost that only the last export is worth.
	leaves func(id string, transcript item, at Origin) ([]string, error)
	// refile, if set, corrects a prepared folder of side files for the chat's new folder.
	refile func(prepared, cwd string) error
	// disarm, if set, takes from a plan what a rewind would write, and reports whether there was any.
	disarm func(s *fileStore, plan *Plan) (found bool, err error)
	// edit says how a transcript changes between two machines.
	edit func(id string, from, to Origin) edit

	resume          string // the CLI's command, less the id
	announcesFolder bool
}

// A part is one file or folder that belongs to a single chat.
type part struct {
	label string
	// pattern is for [path.Match], after {id} is filled in. {project}, if it is
	// there, is the second name.
	pattern string
	folder  bool
	// landsAs, if set, is the folder that takes in this one's files on arrival.
	landsAs *part
}

const projectName = "{project}"

func (l *layout) transcript() part { return l.parts[0] }

func (l *layout) bundleDir(p part) string {
	if l.rootless {
		return path.Join(nativeDir, p.label)
	}
	return path.Join(nativeDir, p.label, l.home)
}

// plainID admits nothing that means anything to a path, a pattern or a flag parser.
var plainID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,127}$`)

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (l *layout) checkID(id string) error {
	if !plainID.MatchString(id) || l.validID != nil && !l.validID(id) {
		return fmt.Errorf("%w: %.140q is not the id of a %s chat", ErrBadID, id, l.name)
	}
	return nil
}

// projectOf returns the project that the transcript at rel is filed under.
func (l *layout) projectOf(rel string) string {
	if l.project == nil {
		return ""
	}
	return strings.Split(rel, "/")[1]
}

// projectDir returns the absolute folder of that project.
func (l *layout) projectDir(root, rel string) string {
	if l.project == nil {
		return ""
	}
	return path.Join(root, path.Join(strings.Split(rel, "/")[:2]...))
}

// checked drops an untrusted folder that this agent cannot have used.
func (l *layout) checked(o Origin) Origin {
	parent, _, _ := strings.Cut(l.transcript().pattern, "/")
	if l.project == nil || !validDir(o.Dir) || path.Base(path.Dir(o.Dir)) != parent {
		o.Dir = ""
	}
	if !validDir(o.Memory) || path.Base(o.Memory) != "memory" || path.Dir(path.Dir(o.Memory)) != path.Dir(o.Dir) {
		o.Memory = ""
	}
	return o
}

// project returns the last name of the origin's folder, if it has one.
func (o Origin) project() string {
	_, name := path.Split(o.Dir)
	return name
}

func validDir(dir string) bool {
	rel, absolute := strings.CutPrefix(dir, "/")
	return absolute && validPath(rel)
}

func validPath(p string) bool {
	const pathMax = 4096
	return fs.ValidPath(p) && len(p) < pathMax && !strings.ContainsRune(p, 0)
}

// names returns a pattern for each name of the part's path.
func (p part) names(id string) []string {
	pattern := strings.Replace(strings.Replace(p.pattern, projectName, "*", 1), "{id8}", id[:min(len(id), 8)], 1)
	return strings.Split(strings.Replace(pattern, "{id}", id, 1), "/")
}

// matches reports whether rel is the part's file, or a file in its folder.
func (p part) matches(id, rel string) bool {
	patterns, names := p.names(id), strings.Split(rel, "/")
	if len(names) < len(patterns) || p.folder != (len(names) > len(patterns)) {
		return false
	}
	for i, pattern := range patterns {
		if ok, _ := path.Match(pattern, names[i]); !ok { // patterns are constants
			return false
		}
	}
	return true
}

// under returns rel as it is when the part is filed under project.
func (p part) under(project, rel string) string {
	if !strings.Contains(p.pattern, projectName) {
		return rel
	}
	names := strings.Split(rel, "/")
	names[1] = project
	return strings.Join(names, "/")
}
