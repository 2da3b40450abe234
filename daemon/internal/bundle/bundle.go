// Package bundle owns the files in which a chat travels, and the checks on a
// bundle that somebody else made.
package bundle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// The files of a bundle, beside the agent's own under native/.
const (
	SessionFile  = "session.json"
	contentsFile = "manifest.json"
	LogFile      = protocol.LogFile
)

// SessionSchema names the format of [SessionFile].
const SessionSchema = "acpmux.session.v1"

const (
	contentsSchema = "acpmux.bundle.v1"
	// maxDescription bounds the two files that are read into memory.
	maxDescription = 32 << 20
)

// A Chat is what is known of a chat apart from its log and its draft. It has no
// command and no environment: those come from the configuration where it runs.
type Chat struct {
	ID             string          `json:"id"`
	Name           string          `json:"name"`
	Harness        string          `json:"harness"`
	Family         string          `json:"family,omitempty"`
	Cwd            string          `json:"cwd"`
	CreatedAt      int64           `json:"createdAt"`
	AgentSessionID string          `json:"agentSessionId,omitempty"`
	ParentID       string          `json:"parentId,omitempty"`
	ForkSeq        *int64          `json:"forkSeq,omitempty"`
	RemoteOrigin   bool            `json:"remoteOrigin"`
	Policy         protocol.Policy `json:"permissionPolicy,omitempty"`
	agent.Hello
	agent.Controls
	Carried `json:"baton"`
}

// Carried is what only Baton keeps. It is lost on a stay with another daemon.
type Carried struct {
	Epoch int64 `json:"epoch,omitempty"`
	// Settings are set again whenever the agent starts. The keys are ids or
	// categories of config options, "mode" and "model" among them.
	Settings map[string]json.RawMessage `json:"settings,omitempty"`
	// Unread is set while the agent's memory has turns that could not be added to the log.
	Unread  bool              `json:"unread,omitempty"`
	Revived *protocol.Revival `json:"revived,omitempty"`
	// The rest is owed to the model with the next prompt.
	Preamble    bool     `json:"preamble,omitempty"`
	MovedFrom   string   `json:"movedFrom,omitempty"`
	Hops        []Hop    `json:"hops,omitempty"`        // oldest first
	CutCommands []string `json:"cutCommands,omitempty"` // that were running when its agent was ended
}

// Memory names the chat in its agent's store.
func (c *Chat) Memory() agentstore.Chat { return agentstore.Chat{ID: c.AgentSessionID, Cwd: c.Cwd} }

// WholeMemory returns the id of the agent's session, or "" if that lacks some of the chat.
func (c *Chat) WholeMemory() string {
	if c.Preamble {
		return ""
	}
	return c.AgentSessionID
}

// Set changes one of the settings.
func (c *Chat) Set(key string, value json.RawMessage) {
	if c.Settings == nil {
		c.Settings = map[string]json.RawMessage{}
	}
	c.Settings[key] = value
}

// MoveFrom notes that the model knows the chat in another folder, until it is told.
func (c *Chat) MoveFrom(cwd string) {
	c.MovedFrom = cmp.Or(c.MovedFrom, cwd)
	if c.MovedFrom == c.Cwd {
		c.MovedFrom = ""
	}
}

// Arrive adds a move to those that the model has not heard of. It drops an earlier
// move away from this machine, since what that one left behind is here again.
func (c *Chat) Arrive(hop Hop) {
	const maxHops = 4
	hops := slices.DeleteFunc(slices.Clone(c.Hops), func(earlier Hop) bool { return earlier.From == hop.To })
	if hop.To != "" || len(hop.LeftBehind) > 0 {
		hops = append(hops, hop)
	}
	c.Hops = hops[max(len(hops)-maxHops, 0):]
}

// A Hop is a move that the model has not heard of. Two daemons of one machine have no names.
type Hop struct {
	From       string   `json:"from,omitempty"`
	To         string   `json:"to,omitempty"`
	LeftBehind []string `json:"leftBehind,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	Setup      []string `json:"setup,omitempty"`  // how the set-up command ended
	Merged     bool     `json:"merged,omitempty"` // it went only from a worktree to its checkout
}

// A Session is [SessionFile].
type Session struct {
	Schema string `json:"schema"`
	Chat
	Status     protocol.SessionStatus `json:"status"`
	UpdatedAt  int64                  `json:"updatedAt"`
	LastSeq    int64                  `json:"lastSeq"`
	EventCount int64                  `json:"eventCount"`
	TurnCount  int64                  `json:"turnCount"`
	Title      *string                `json:"title"`
	LastPrompt *string                `json:"lastPrompt"`
	Preview    *string                `json:"preview"`
	Draft      *string                `json:"composerDraft"`
}

// contents is [contentsFile]. What each turn changes comes last, so that only the end is sent again.
type contents struct {
	Schema     string            `json:"schema"`
	ID         string            `json:"id"`
	Native     []native          `json:"native"`
	Origin     agentstore.Origin `json:"origin,omitzero"`
	EventCount int64             `json:"eventCount"`
	LastSeq    int64             `json:"lastSeq"`
}

type native struct {
	Label  string `json:"label"`
	Source string `json:"source"`
	Path   string `json:"path"`
}

// Describe writes the two files that describe a chat into dir, unflushed, and
// lists them together with the agent's files.
func Describe(dir string, chat Chat, s protocol.Summary, draft *string, memory agentstore.Export) ([]protocol.BundleFile, error) {
	c := contents{contentsSchema, chat.ID, []native{}, memory.Origin, s.EventCount, s.LastSeq}
	for _, f := range memory.Files {
		c.Native = append(c.Native, native{agentstore.Label(f.Path), f.Local, strings.TrimPrefix(f.Path, "native/")})
	}
	session := Session{
		SessionSchema, chat, s.Status, s.UpdatedAt, s.LastSeq, s.EventCount, s.TurnCount, s.Title, s.LastPrompt, s.Preview, draft,
	}
	files := slices.Clone(memory.Files)
	for name, data := range map[string][]byte{SessionFile: rawjson.Must(session), contentsFile: rawjson.Must(c)} {
		files = append(files, protocol.BundleFile{Path: name, Size: int64(len(data)), Local: filepath.Join(dir, name)})
		if err := os.WriteFile(filepath.Join(dir, name), data, durable.FileMode); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// ReadSession reads and checks the [SessionFile] of the bundle in dir.
func ReadSession(dir string) (s Session, err error) {
	data, err := readDescription(filepath.Join(dir, SessionFile))
	if err == nil {
		s, err = parseSession(data)
	}
	if err != nil {
		return s, protocol.Invalidf("the bundle's %s is unusable: %v", SessionFile, err)
	}
	return s, nil
}

func parseSession(data []byte) (s Session, err error) {
	if err := json.Unmarshal(data, &s); err != nil {
		return s, err
	}
	if s.Schema != SessionSchema {
		return s, fmt.Errorf("its schema is %.80q, and this daemon knows %q", s.Schema, SessionSchema)
	}
	// Only another daemon's bundle has its settings in the agent's controls. In
	// ours those may be older than the settings, or than a guard that dropped them.
	if !gjson.GetBytes(data, "baton").Exists() {
		s.Settings = map[string]json.RawMessage{}
		model := cmp.Or(gjson.GetBytes(data, "modelRequest").Str, s.Model())
		for category, value := range map[string]string{agent.CategoryMode: s.Mode(), agent.CategoryModel: model} {
			if value != "" {
				s.Settings[category] = gjson.AppendJSONString(nil, value)
			}
		}
	}
	s.Policy, err = s.Policy.Canonical()
	return s, cmp.Or(CheckID("id", s.ID), err)
}

// ReadOrigin says where the agent's store was on the machine that made the
// bundle in dir. [contentsFile] is only descriptive, so it may be missing.
func ReadOrigin(dir string, s Session) agentstore.Origin {
	var c contents
	if data, _ := readDescription(filepath.Join(dir, contentsFile)); json.Unmarshal(data, &c) == nil && c.Origin.Cwd != "" {
		return c.Origin
	}
	var sources []string
	for _, n := range c.Native {
		sources = append(sources, n.Source)
	}
	return agentstore.OriginOf(s.Family, s.AgentSessionID, s.Cwd, sources)
}

func readDescription(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (info.Size() > maxDescription || !info.Mode().IsRegular()) {
		return nil, fmt.Errorf("it is not a file of at most %d MiB", maxDescription>>20)
	}
	return os.ReadFile(path)
}

// JoinLog writes the segments of the log of the bundle in dir to one file.
func JoinLog(dir, to string) error {
	folder := filepath.Join(dir, filepath.Dir(LogFile))
	segments, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	var parts []protocol.BundleFile
	for _, segment := range segments {
		info, err := segment.Info()
		if err != nil {
			return err
		}
		if info.Mode().IsRegular() && filepath.Ext(info.Name()) == ".ndjson" {
			parts = append(parts, protocol.BundleFile{Local: filepath.Join(folder, info.Name()), Size: info.Size()})
		}
	}
	return Copy(to, parts...)
}

// Copy replaces the file at to, unflushed, with the listed bytes of parts.
func Copy(to string, parts ...protocol.BundleFile) error {
	out, err := Create(to, os.O_TRUNC)
	if err != nil {
		return err
	}
	for _, part := range parts {
		in, err := os.Open(part.Local)
		if err == nil {
			_, err = io.CopyN(out, in, part.Size)
			err = errors.Join(err, in.Close())
		}
		if err != nil {
			return errors.Join(err, out.Close())
		}
	}
	return out.Close()
}

// Create opens a private file for writing, and makes it and its folders if need be.
func Create(path string, flag int) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), durable.DirMode); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, durable.FileMode)
}

// CopyAll copies files to their paths in dir, unflushed, and returns the copies.
func CopyAll(dir string, files []protocol.BundleFile) (copies []string, err error) {
	for _, f := range files {
		copies = append(copies, filepath.Join(dir, f.Path))
		if err := Copy(copies[len(copies)-1], f); err != nil {
			return nil, err
		}
	}
	return copies, nil
}
