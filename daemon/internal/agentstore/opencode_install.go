package agentstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"baton/daemon/durable"
)

// A plan's Import folder holds these, and the tool output under its own names.
const (
	importName  = "import.json"
	subagentDir = "subagents"
)

func (s *openCodeStore) Prepare(ctx context.Context, chat Chat, from Origin, bundle string) (Plan, []Warning, error) {
	return s.prepare(ctx, chat, from, bundle, nil)
}

func (s *openCodeStore) prepare(ctx context.Context, chat Chat, from Origin, bundle string, trial *importer) (Plan, []Warning, error) {
	plan, items, warnings, err := openCode.arrival(chat, "", bundle)
	if err != nil || len(items) == 0 {
		return plan, warnings, err
	}
	if !validDir(from.Dir) || path.Base(from.Dir) != outputsName {
		from.Dir = ""
	}
	if err := s.write(ctx, &plan, from, items, trial); err != nil {
		return Plan{}, nil, errors.Join(fmt.Errorf("writing to OpenCode's store: %w", err), plan.Discard())
	}
	return plan, warnings, nil
}

func (s *openCodeStore) write(ctx context.Context, plan *Plan, from Origin, items []item, trial *importer) error {
	temp, err := tempBeside(s.outputs, plan.Chat.ID)
	if err != nil {
		return err
	}
	plan.Import = temp
	if err := durable.MkdirAll(filepath.Join(temp, subagentDir)); err != nil {
		return err
	}
	// Prose and reasoning are both under "text"; pointers are in tool results.
	e := edit{dirs: []dirChange{{from.Dir, s.outputs}}, sealed: `"text": "`}
	file := filepath.Join(temp, importName)
	info, err := writeImport(file, items[0], plan.Chat.ID, true, e)
	if err != nil {
		return err
	}
	parents := map[string]string{}
	for _, it := range items[1:] {
		name := strings.TrimPrefix(it.rel, it.top+"/")
		id, isExport := strings.CutSuffix(name, ".json")
		switch {
		case it.part == openCodeOutput && outputName.MatchString(name):
			_, err = writeItem(filepath.Join(temp, name), it, edit{})
		case it.part == openCodePlan && info.planName() != "" && name == info.planName():
			_, err = writeItem(filepath.Join(temp, plansName, name), it, edit{})
		case it.part == openCodeSubagent && isExport && openCode.checkID(id) == nil:
			var subagent openCodeInfo
			subagent, err = writeImport(filepath.Join(temp, subagentDir, name), it, id, false, e)
			parents[id] = subagent.ParentID
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	if err := s.checkSubagents(ctx, plan.Chat.ID, parents); err != nil {
		return err
	}
	// Only OpenCode knows whether it can read the chat, and Activate must not fail.
	data := filepath.Join(temp, "trial")
	err = s.cli.withData(data).importChat(ctx, trial, plan.Chat, file)
	return errors.Join(err, os.RemoveAll(data), syncTree(temp))
}

// checkSubagents refuses a session that is no subagent of the chat, by its own
// word or by what this machine has under its id: an import would add to that.
func (s *openCodeStore) checkSubagents(ctx context.Context, id string, parents map[string]string) error {
	if len(parents) == 0 {
		return nil
	}
	var ids []string
	for subagent := range parents {
		if subagent == id || !descends(parents, subagent, id) {
			return fmt.Errorf("the session %s belongs to another chat", subagent)
		}
		ids = append(ids, subagent)
	}
	taken, err := s.cli.ids(ctx, withFamily(id)+
		`SELECT id FROM session WHERE id IN ('`+strings.Join(ids, "','")+`') AND id NOT IN family`)
	if len(taken) > 0 {
		return fmt.Errorf("the session %s belongs to another chat", taken[0])
	}
	return err
}

// descends reports whether following parents from id leads to root.
func descends(parents map[string]string, id, root string) bool {
	for range parents {
		if id != root {
			id = parents[id]
		}
	}
	return id == root
}

// openCodeInfo is what a sender may say about a session. The rest of an export's
// info grants permissions, or ties the session to others.
type openCodeInfo struct {
	ID      string          `json:"id"`
	Slug    string          `json:"slug,omitempty"`
	Title   json.RawMessage `json:"title,omitempty"`
	Agent   json.RawMessage `json:"agent,omitempty"`
	Model   json.RawMessage `json:"model,omitempty"`
	Version json.RawMessage `json:"version,omitempty"`
	Cost    json.RawMessage `json:"cost,omitempty"`
	Tokens  json.RawMessage `json:"tokens,omitempty"`
	Revert  json.RawMessage `json:"revert,omitempty"`
	Time    json.RawMessage `json:"time,omitempty"`

	// Only a subagent keeps these, and of its rules only those that deny.
	ParentID   string         `json:"parentID,omitempty"`
	Permission []openCodeRule `json:"permission,omitempty"`
}

type openCodeRule struct {
	Permission string `json:"permission"`
	Pattern    string `json:"pattern"`
	Action     string `json:"action"`
}

// readInfo reads the start of a session's export.
func readInfo(file, id string) (info openCodeInfo, err error) {
	in, err := os.Open(file)
	if err != nil {
		return info, err
	}
	defer in.Close()
	const longestInfo = 16 << 20
	dec := json.NewDecoder(io.LimitReader(in, longestInfo))
	_, _ = dec.Token() // the opening brace; Decode repeats any error
	if key, _ := dec.Token(); key != "info" || dec.Decode(&info) != nil || info.ID != id {
		return info, fmt.Errorf("%q is not an export of the session %s", filepath.Base(file), id)
	}
	return info, nil
}

// writeImport copies an export and gives it a last "info" of our own, which
// overrides any before it: whatever the file holds, it names only this session.
func writeImport(file string, export item, id string, isChat bool, e edit) (openCodeInfo, error) {
	info, err := readInfo(export.local, id)
	if err != nil {
		return info, err
	}
	info.Permission = slices.DeleteFunc(info.Permission, func(r openCodeRule) bool { return isChat || r.Action != "deny" })
	if isChat {
		info.ParentID = ""
	}
	ours, err := json.Marshal(info)
	if err != nil {
		return info, err
	}
	in, err := os.Open(export.local)
	if err != nil {
		return info, err
	}
	defer in.Close()
	end, err := afterLast(in, export.size, '}')
	if err != nil {
		return info, err
	}
	e.trailer = func() string { return `,"info":` + string(ours) + "}\n" }
	return info, create(file, func(out *os.File) error { return e.apply(out, io.NewSectionReader(in, 0, end-1), windowSize) })
}

func (s *openCodeStore) Activate(ctx context.Context, plan Plan, aside string) error {
	return s.activate(ctx, plan, aside, nil)
}

func (s *openCodeStore) activate(ctx context.Context, plan Plan, aside string, waiting *importer) error {
	file := filepath.Join(plan.Import, importName)
	if _, err := os.Lstat(file); plan.Empty() || err != nil {
		return errors.Join(unlessAbsent(err), plan.Discard())
	}
	if err := s.placeOutputs(plan); err != nil {
		return err
	}
	if err := s.placePlans(plan, aside); err != nil {
		return err
	}
	// An import over an older copy would keep that copy's text.
	if err := s.SetAside(ctx, plan.Chat, aside); err != nil {
		return err
	}
	if err := s.cli.importChat(ctx, waiting, plan.Chat, file); err != nil {
		return err
	}
	if err := s.completeImport(ctx, plan); err != nil {
		return errors.Join(fmt.Errorf("%w: %w", ErrPartial, err), durable.RemoveAll(plan.Import))
	}
	return durable.RemoveAll(plan.Import)
}

func (s *openCodeStore) placeOutputs(plan Plan) error {
	outputs, err := matchNames(plan.Import, "tool_*")
	if err == nil {
		err = durable.MkdirAll(s.outputs)
	}
	if err != nil {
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
	return durable.SyncPath(s.outputs)
}

// placePlans puts the chat's plan in place, and any older one into aside.
func (s *openCodeStore) placePlans(plan Plan, aside string) error {
	plans, err := glob(plan.Import, []string{plansName, "*"})
	for _, rel := range plans {
		to := filepath.Join(s.root, rel)
		if _, statErr := os.Lstat(to); statErr == nil && err == nil {
			err = move(to, filepath.Join(aside, rel), plan.Chat.ID)
		}
		if err != nil {
			return err // the older plan would be overwritten
		}
		err = move(filepath.Join(plan.Import, rel), to, plan.Chat.ID)
	}
	return err
}

// completeImport adds the subagents, and does for all sessions what an import does not.
func (s *openCodeStore) completeImport(ctx context.Context, plan Plan) error {
	files, err := glob(plan.Import, []string{subagentDir, "*.json"})
	if err != nil {
		return err
	}
	err = eachAtOnce(files, func(rel string) error {
		subagent := Chat{ID: strings.TrimSuffix(path.Base(rel), ".json"), Cwd: plan.Chat.Cwd}
		return s.cli.importChat(ctx, nil, subagent, filepath.Join(plan.Import, rel))
	})
	// A statement can take a second, so it is run only if it may have work to do.
	mentioned := func(word string) bool {
		return slices.ContainsFunc(append(files, importName), func(rel string) bool {
			return mayContain(filepath.Join(plan.Import, rel), word)
		})
	}
	if plan.Chat.Untrusted || mentioned(`"patch"`) { // JSON has other ways to spell it
		err = errors.Join(err, s.cli.dropPatches(ctx, plan.Chat.ID))
	}
	if mentioned(`"todowrite"`) {
		err = errors.Join(err, s.cli.rebuildTodos(ctx, plan.Chat.ID))
	}
	return err
}
