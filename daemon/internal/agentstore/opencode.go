package agentstore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"baton/daemon/protocol"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

var openCode = layout{
	name:       "OpenCode",
	home:       ".local/share/opencode",
	rootVar:    "XDG_DATA_HOME",
	rootSuffix: "opencode",
	rootless:   true,
	parts:      []part{{label: "opencode-export", pattern: "{id}.json"}, openCodeOutput, openCodeSubagent, openCodePlan},
	resume:     "opencode --session",
}

var (
	openCodeOutput   = part{label: "opencode-output", pattern: "{id}", folder: true}
	openCodeSubagent = part{label: "opencode-subagent", pattern: "{id}", folder: true} // an export of each
	openCodePlan     = part{label: "opencode-plan", pattern: "{id}", folder: true}
)

// An openCodeStore moves chats as OpenCode's exports, which OpenCode imports. Its
// database holds every chat and the user's credentials, and is never copied.
type openCodeStore struct {
	cli     openCodeCLI
	root    string
	outputs string // long tool output, of all chats
}

func newOpenCodeStore(root string, argv, env []string) *openCodeStore {
	return &openCodeStore{cli: newOpenCodeCLI(root, argv, env), root: root, outputs: filepath.Join(root, outputsName)}
}

// Folders of the store that all chats share.
const (
	outputsName = "tool-output"
	plansName   = "plans" // of chats outside a repository; the others keep theirs in it
)

var outputName = regexp.MustCompile(`^tool_[0-9A-Za-z]{20,40}$`)

func (s *openCodeStore) Export(ctx context.Context, chat Chat, scratch string) (Export, error) {
	if err := openCode.checkID(chat.ID); err != nil {
		return Export{}, err
	}
	export := Export{Origin: Origin{Dir: s.outputs, Cwd: resolved(chat.Cwd)}}
	if scratch == "" {
		return export, nil
	}
	file := exportFile(scratch, chat.ID)
	if err := s.exportAll(ctx, []string{chat.ID}, scratch); err != nil {
		if ids, lookupErr := s.cli.family(ctx, chat.ID); lookupErr != nil || len(ids) > 0 {
			return Export{}, err
		}
		export.warn(openCode.missing())
		return export, nil
	}
	sides, left, err := s.sideFiles(ctx, chat.ID, scratch)
	if err != nil {
		return Export{}, err
	}
	export.LeftBehind, sides[openCode.transcript()] = left, []string{file}
	var items []item
	for p, locals := range sides {
		for _, local := range locals {
			rel := filepath.Base(local)
			if p.folder {
				rel = path.Join(chat.ID, rel)
			}
			if info, err := os.Lstat(local); unlessAbsent(err) != nil { // OpenCode sweeps old output
				return Export{}, err
			} else if err == nil && info.Mode().IsRegular() {
				items = append(items, item{part: p, rel: rel, local: local, size: info.Size()})
			}
		}
	}
	export.add(&openCode, items)
	export.Files = slices.Compact(export.Files)
	return export, nil
}

// sideFiles returns the files that may go with the chat's export in scratch, and
// names what does not travel. It exports the chat's subagents.
func (s *openCodeStore) sideFiles(ctx context.Context, id, scratch string) (sides map[part][]string, left []string, err error) {
	var found exportFacts
	if err := found.add(exportFile(scratch, id), s.outputs); err != nil {
		return nil, nil, err
	}
	if !found.messages {
		if err := s.cli.checkLayout(ctx, id); err != nil {
			return nil, nil, err
		}
	}
	sides = map[part][]string{}
	if found.subagents {
		family, err := s.cli.family(ctx, id)
		if err == nil {
			family = slices.DeleteFunc(family, func(member string) bool { return member == id })
			err = s.exportAll(ctx, family, scratch)
		}
		if err != nil {
			return nil, nil, err
		}
		for _, subagent := range family {
			sides[openCodeSubagent] = append(sides[openCodeSubagent], exportFile(scratch, subagent))
			if err := found.add(exportFile(scratch, subagent), s.outputs); err != nil {
				return nil, nil, err
			}
		}
	}
	sides[openCodeOutput] = found.outputs
	info, err := readInfo(exportFile(scratch, id), id)
	if name := info.planName(); name != "" {
		sides[openCodePlan] = []string{filepath.Join(s.root, plansName, name)}
	}
	if found.patches {
		left = append(left, "OpenCode's snapshots of files, so /undo takes back an earlier turn but not its edits")
	}
	return sides, left, err
}

// planName returns the name of the session's plan, if it can have one.
func (info openCodeInfo) planName() string {
	if !plainID.MatchString(info.Slug) {
		return ""
	}
	return fmt.Sprintf("%d-%s.md", gjson.GetBytes(info.Time, "created").Int(), info.Slug)
}

// exportFacts say what some exports hold.
type exportFacts struct {
	outputs                      []string // the tool output that they point to
	messages, subagents, patches bool
}

// add reads one more export, which has each field on a line of its own.
func (found *exportFacts) add(file, outputs string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	pointer := []byte(`"outputPath": "` + escape(outputs) + "/")
	for r := bufio.NewReaderSize(f, windowSize); ; {
		line, err := r.ReadSlice('\n')
		line = bytes.TrimRight(bytes.TrimSpace(line), `",`)
		if name, ok := bytes.CutPrefix(line, pointer); ok && outputName.Match(name) {
			found.outputs = append(found.outputs, filepath.Join(outputs, string(name)))
		}
		found.messages = found.messages || string(line) == `"messages": [`
		found.subagents = found.subagents || string(line) == `"tool": "task`
		found.patches = found.patches || string(line) == `"type": "patch`
		if err == io.EOF {
			return nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

func exportFile(dir, id string) string { return filepath.Join(dir, id+".json") }

// exportAll exports sessions into dir, and overwrites nothing there.
func (s *openCodeStore) exportAll(ctx context.Context, ids []string, dir string) error {
	return eachAtOnce(ids, func(id string) error {
		if err := vacate(exportFile(dir, id)); err != nil {
			return err
		}
		return s.cli.export(ctx, id, exportFile(dir, id))
	})
}

// eachAtOnce calls run for each name, a few at a time: OpenCode is slow to start.
func eachAtOnce(names []string, run func(name string) error) error {
	const atOnce = 4
	var g errgroup.Group
	g.SetLimit(atOnce)
	for _, name := range names {
		g.Go(func() error { return run(name) })
	}
	return g.Wait()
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
	if err := s.exportAll(ctx, ids, aside); err != nil {
		return err
	}
	return s.cli.delete(ctx, chat.ID)
}

// Seed has nothing to offer: an export begins with counters that every turn changes.
func (s *openCodeStore) Seed(context.Context, string, string, Origin, string) ([]protocol.BundleFile, error) {
	return nil, nil
}
