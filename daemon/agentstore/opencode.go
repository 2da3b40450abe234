package agentstore

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"baton/daemon/durable"
)

var openCode = layout{
	name:       "OpenCode",
	home:       ".local/share/opencode",
	rootVar:    "XDG_DATA_HOME",
	rootSuffix: "opencode",
	rootless:   true,
	parts: []part{
		{label: "opencode-export", pattern: "{id}.json"},
		{label: "opencode-output", pattern: "{id}", folder: true},
	},
	resume: "opencode --session",
}

// An openCodeStore moves chats through OpenCode's own export and import. Its
// database holds every chat and the user's credentials, and is never touched.
type openCodeStore struct {
	cli     openCodeCLI
	root    string
	outputs string // long tool output, of all chats
}

func newOpenCodeStore(root string, argv, env []string) *openCodeStore {
	return &openCodeStore{newOpenCodeCLI(argv, env), root, filepath.Join(root, outputsName)}
}

const outputsName = "tool-output"

var outputName = regexp.MustCompile(`^tool_[0-9A-Za-z]{20,40}$`)

func (s *openCodeStore) Export(ctx context.Context, chat Chat, scratch string) (Export, error) {
	if err := openCode.checkID(chat.ID); err != nil {
		return Export{}, err
	}
	export := Export{Origin: Origin{s.outputs, resolved(chat.Cwd)}}
	if scratch == "" {
		return export, nil
	}
	file := filepath.Join(scratch, chat.ID+".json")
	if err := errors.Join(durable.MkdirAll(scratch), os.RemoveAll(file)); err != nil {
		return Export{}, err
	}
	if err := s.cli.export(ctx, chat.ID, file); err != nil {
		if ids, lookupErr := s.cli.family(ctx, chat.ID); lookupErr != nil || len(ids) > 0 {
			return Export{}, err
		}
		export.Warnings = []Warning{openCode.missing()}
		return export, nil
	}
	outputs, subagents, err := s.references(file)
	if err != nil {
		return Export{}, err
	}
	if subagents {
		export.Warnings = []Warning{warnf(Skipped,
			"the transcripts of OpenCode's subagents stayed behind; their results are in the chat")}
	}
	for i, local := range append([]string{file}, outputs...) {
		name := path.Join(openCode.bundleDir(openCode.parts[0]), filepath.Base(local))
		if i > 0 {
			name = path.Join(openCode.bundleDir(openCode.parts[1]), chat.ID, filepath.Base(local))
		}
		if info, err := os.Lstat(local); unlessAbsent(err) != nil { // OpenCode sweeps old output
			return Export{}, err
		} else if err == nil && info.Mode().IsRegular() {
			export.Files = append(export.Files, File{name, local, info.Size()})
		}
	}
	return export, nil
}

// references returns the tool output that an export points to, sorted, and
// whether it ran subagents. An export has each field on a line of its own.
func (s *openCodeStore) references(file string) (outputs []string, subagents bool, err error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	pointer := []byte(`"outputPath": "` + escape(s.outputs) + "/")
	for r := bufio.NewReaderSize(f, windowSize); ; {
		line, err := r.ReadSlice('\n')
		line = bytes.TrimSpace(line)
		if name, ok := bytes.CutPrefix(line, pointer); ok {
			name = bytes.TrimRight(name, `",`)
			if outputName.Match(name) {
				outputs = append(outputs, filepath.Join(s.outputs, string(name)))
			}
		}
		subagents = subagents || bytes.HasPrefix(line, []byte(`"parentSessionId":`))
		if err == io.EOF {
			slices.Sort(outputs)
			return slices.Compact(outputs), subagents, nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, false, err
		}
	}
}

func (s *openCodeStore) Prepare(ctx context.Context, chat Chat, from Origin, bundle string) (Plan, []Warning, error) {
	plan, items, warnings, err := openCode.arrival(chat, "", bundle)
	if err != nil || len(items) == 0 {
		return plan, warnings, err
	}
	if !validDir(from.Dir) || path.Base(from.Dir) != outputsName {
		from.Dir = ""
	}
	if err := s.write(ctx, &plan, from, items); err != nil {
		return Plan{}, nil, errors.Join(fmt.Errorf("writing to OpenCode's store: %w", err), plan.Discard())
	}
	return plan, warnings, nil
}

func (s *openCodeStore) write(ctx context.Context, plan *Plan, from Origin, items []item) error {
	temp, err := tempBeside(s.outputs, plan.Chat.ID)
	if err != nil {
		return err
	}
	plan.Import = temp
	if err := durable.MkdirAll(temp); err != nil {
		return err
	}
	// Prose and reasoning are both under "text"; pointers are in tool results.
	e := edit{oldDir: from.Dir, newDir: s.outputs, sealed: `"text": "`}
	file := filepath.Join(temp, importName)
	if err := create(file, func(out *os.File) error { return writeImport(out, items[0], plan.Chat.ID, e) }); err != nil {
		return err
	}
	outputs := slices.DeleteFunc(items[1:], func(it item) bool {
		return !outputName.MatchString(strings.TrimPrefix(it.rel, it.top+"/"))
	})
	if _, err := writeAll(ctx, outputs, edit{}, func(it item) string { return filepath.Join(temp, path.Base(it.rel)) }); err != nil {
		return err
	}
	// Only OpenCode knows whether it can read the chat, and Activate must not fail.
	trial := filepath.Join(temp, "trial")
	err = s.cli.withData(trial).importChat(ctx, plan.Chat, file)
	return errors.Join(err, os.RemoveAll(trial), syncTree(temp))
}

const importName = "import.json"

// openCodeInfo is what a sender may say about its chat. The rest of an export's
// info grants permissions, or ties the chat to others.
type openCodeInfo struct {
	ID      string          `json:"id"`
	Slug    json.RawMessage `json:"slug,omitempty"`
	Title   json.RawMessage `json:"title,omitempty"`
	Agent   json.RawMessage `json:"agent,omitempty"`
	Model   json.RawMessage `json:"model,omitempty"`
	Version json.RawMessage `json:"version,omitempty"`
	Cost    json.RawMessage `json:"cost,omitempty"`
	Tokens  json.RawMessage `json:"tokens,omitempty"`
	Revert  json.RawMessage `json:"revert,omitempty"`
	Time    json.RawMessage `json:"time,omitempty"`
}

// writeImport copies an export and gives it a last "info" of our own, which
// overrides any before it: whatever the file holds, it names only this chat.
func writeImport(out io.Writer, export item, id string, e edit) error {
	in, err := os.Open(export.local)
	if err != nil {
		return err
	}
	defer in.Close()
	const longestInfo = 16 << 20
	var info openCodeInfo
	dec := json.NewDecoder(io.NewSectionReader(in, 0, longestInfo))
	_, _ = dec.Token() // the opening brace; Decode repeats any error
	if key, _ := dec.Token(); key != "info" || dec.Decode(&info) != nil || info.ID != id {
		return fmt.Errorf("%q is not an export of this chat", export.rel)
	}
	ours, err := json.Marshal(info)
	if err != nil {
		return err
	}
	end, err := afterLast(in, export.size, '}')
	if err != nil {
		return err
	}
	e.trailer = `,"info":` + string(ours) + "}\n"
	return e.apply(out, io.NewSectionReader(in, 0, end-1), windowSize)
}

func (s *openCodeStore) Activate(ctx context.Context, plan Plan, aside string) error {
	file := filepath.Join(plan.Import, importName)
	if _, err := os.Lstat(file); plan.Empty() || err != nil {
		return errors.Join(unlessAbsent(err), plan.Discard())
	}
	outputs, err := matchNames(plan.Import, "tool_*")
	if err := errors.Join(err, durable.MkdirAll(s.outputs)); err != nil {
		return err
	}
	for _, name := range outputs {
		to := filepath.Join(s.outputs, name)
		if _, err := os.Lstat(to); !absent(err) {
			continue // all chats share the folder, so nothing in it is replaced
		}
		if err := os.Rename(filepath.Join(plan.Import, name), to); err != nil {
			return err
		}
	}
	// An import over an older copy would keep that copy's text.
	if err := errors.Join(durable.SyncPath(s.outputs), s.SetAside(ctx, plan.Chat, aside)); err != nil {
		return err
	}
	if err := s.cli.importChat(ctx, plan.Chat, file); err != nil {
		return err
	}
	return durable.RemoveAll(plan.Import)
}

// SetAside exports the chat and its subagents, which `opencode import` can
// bring back, and only then has OpenCode forget them.
func (s *openCodeStore) SetAside(ctx context.Context, chat Chat, aside string) error {
	if openCode.checkID(chat.ID) != nil {
		return nil // the agent has no such chat
	}
	ids, err := s.cli.family(ctx, chat.ID)
	if err != nil || len(ids) == 0 {
		return err
	}
	const parallelExports = 4
	var g errgroup.Group
	g.SetLimit(parallelExports)
	for _, id := range ids {
		g.Go(func() error {
			file := filepath.Join(aside, id+".json")
			if err := vacate(file); err != nil {
				return err
			}
			return s.cli.export(ctx, id, file)
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return s.cli.delete(ctx, chat.ID)
}

// Seed has nothing to offer: an export begins with counters that every turn changes.
func (s *openCodeStore) Seed(context.Context, string, string, Origin, string) ([]File, error) {
	return nil, nil
}
