package agentstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"baton/daemon/durable"
)

// A Plan is an arrived chat, on disk and ready to be put where the agent looks.
// The caller stores it as JSON in its own commit record, and need not look inside.
type Plan struct {
	Chat    Chat     `json:"chat"`
	Renames []Rename `json:"renames,omitempty"` // the transcript last
	Import  string   `json:"import,omitempty"`  // a file or folder for the agent to import
	Shared  string   `json:"shared,omitempty"`  // a file with the project's memory and the chat's plans
}

// A Rename puts one prepared file or folder in its place, in the same folder.
type Rename struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Empty reports whether the bundle held no memory for the agent to load.
func (p Plan) Empty() bool { return len(p.Renames) == 0 && p.Import == "" }

// Discard removes what Prepare wrote and Activate has not used.
func (p Plan) Discard() error {
	errs := []error{os.RemoveAll(p.Import), os.RemoveAll(p.Shared)}
	for _, r := range p.Renames {
		errs = append(errs, os.RemoveAll(r.From))
	}
	return errors.Join(errs...)
}

func (s *fileStore) Prepare(ctx context.Context, chat Chat, from Origin, bundle string) (Plan, []Warning, error) {
	return s.prepare(ctx, chat, from, bundle, new(Headstart))
}

func (s *fileStore) prepare(ctx context.Context, chat Chat, from Origin, bundle string, h *Headstart) (Plan, []Warning, error) {
	from = s.layout.checked(from)
	plan, items, warnings, err := s.layout.arrival(chat, from.project(), bundle)
	if err != nil || len(items) == 0 {
		return plan, warnings, err
	}
	nuls, err := s.write(ctx, &plan, from, items, h)
	for _, r := range plan.Renames {
		if err == nil && s.layout.refile != nil {
			err = s.layout.refile(r.From, plan.Chat.Cwd)
		}
	}
	if err == nil {
		var more []Warning
		more, err = s.disarmRewind(&plan)
		warnings = append(warnings, more...)
	}
	if err == nil {
		var more []Warning
		more, err = s.prepareShared(&plan, bundle)
		warnings = append(warnings, more...)
	}
	if err != nil {
		return Plan{}, nil, errors.Join(fmt.Errorf("writing to %s's store: %w", s.layout.name, err), plan.Discard())
	}
	if nuls > 0 {
		warnings = append(warnings, s.layout.mended(nuls))
	}
	return plan, warnings, nil
}

func (l *layout) mended(nuls int64) Warning {
	return warnf(Damaged, "%s's memory of this chat held %d NUL bytes; they were left out, and what they overwrote is lost", l.name, nuls)
}

// arrival checks an arriving chat, and returns an empty plan and its files.
func (l *layout) arrival(chat Chat, project, bundle string) (plan Plan, items []item, warnings []Warning, err error) {
	if err := l.checkID(chat.ID); err != nil {
		return Plan{}, nil, nil, err
	}
	if chat.Cwd, err = existingFolder(chat.Cwd); err != nil {
		return Plan{}, nil, nil, err
	}
	items, warnings, err = l.list(l.bundleTree(bundle), chat.ID, project)
	return Plan{Chat: chat}, items, warnings, err
}

// existingFolder resolves the folder that a chat is to work in. Codex and
// OpenCode would load a chat into one that is not there.
func existingFolder(dir string) (string, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return "", fmt.Errorf("the chat's folder: %w", err)
	}
	if !info.IsDir() || !filepath.IsAbs(dir) {
		return "", fmt.Errorf("the chat's folder %q is not an absolute path to a folder", dir)
	}
	return filepath.EvalSymlinks(dir)
}

// write fills in the plan and writes its files. Each part is written beside its
// destination, so that whatever can go wrong there goes wrong now.
func (s *fileStore) write(ctx context.Context, plan *Plan, from Origin, items []item, h *Headstart) (nuls int64, err error) {
	project, err := s.claimProject(plan.Chat.Cwd)
	if err != nil {
		return 0, err
	}
	for i, it := range items {
		items[i] = it.landed(plan.Chat.ID, project)
	}
	transcript := items[0].rel
	if err := s.checkFree(transcript, plan.Chat.ID); err != nil {
		return 0, err
	}
	temps := map[string]string{}
	for _, it := range slices.Backward(items) {
		if temps[it.top] != "" {
			continue
		}
		to := filepath.Join(s.root, it.top)
		if temps[it.top], err = tempBeside(to, plan.Chat.ID); err != nil {
			return 0, err
		}
		plan.Renames = append(plan.Renames, Rename{temps[it.top], to})
	}
	r := route{s.root, plan.Chat.ID, from, s.origin(transcript, plan.Chat.Cwd)}
	if nuls, done := h.finish(ctx, s, r, items, temps); done {
		return nuls, nil
	}
	e := s.layout.edit(r.id, r.from, r.to)
	for _, it := range items {
		n, err := writeItem(temps[it.top]+strings.TrimPrefix(it.rel, it.top), it, e.of(it))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return 0, err
		}
		nuls += n
	}
	for _, temp := range temps {
		err = errors.Join(err, syncTree(temp))
	}
	return nuls, err
}

func (s *fileStore) claimProject(cwd string) (string, error) {
	if s.layout.project == nil {
		return "", nil
	}
	project, err := s.layout.project(s, cwd)
	if err == nil && s.layout.claim != nil {
		err = s.layout.claim(s, project, cwd)
	}
	return project, err
}

// checkFree refuses a transcript's name if another chat has it, as one can
// where names hold only the start of the id.
func (s *fileStore) checkFree(transcript, id string) error {
	if s.layout.isChat == nil {
		return nil
	}
	head, err := readHead(filepath.Join(s.root, transcript), peekSize)
	if err == nil && !s.layout.isChat(head, id) {
		return fmt.Errorf("%q belongs to another chat", transcript)
	}
	return unlessAbsent(err)
}

// of narrows the transcript's edit to what applies to one file.
func (e edit) of(it item) edit {
	if it.part.folder {
		e.trailer, e.record = nil, nil
	}
	return e
}

func (s *fileStore) Activate(_ context.Context, plan Plan, aside string) error {
	if err := s.place(plan, aside); err != nil {
		return err
	}
	if err := plan.deliver(aside); err != nil {
		return fmt.Errorf("%w: writing the project's memory and the chat's plans: %w", ErrPartial, err)
	}
	return nil
}

// place makes the plan's renames.
func (s *fileStore) place(plan Plan, aside string) error {
	var pending []Rename
	var placed []fs.FileInfo
	for _, r := range plan.Renames {
		if _, err := os.Lstat(r.From); err == nil {
			pending = append(pending, r)
		} else if !absent(err) {
			return err
		} else if info, err := os.Lstat(r.To); err == nil {
			placed = append(placed, info)
		}
	}
	if len(pending) == 0 {
		return nil
	}
	if err := s.retire(plan.Chat.ID, aside, placed); err != nil {
		return err
	}
	for _, r := range pending {
		if err := durable.Ordered.Rename(r.From, r.To); err != nil {
			return err
		}
	}
	return nil
}
