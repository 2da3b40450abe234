package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// An arrival turns a complete receive into a chat. It prepares everything out
// of sight, records the outcome, and then only renames.
type arrival struct {
	*receive
	protocol.FinishParams
	source   string // the bundle; an import's is not the staged one
	imported bool   // no move brought it
	person   bool

	session  bundle.Session
	harness  config.Harness
	old      *chat // the copy that left, if any
	meta     meta
	plan     agentstore.Plan
	warnings []string
	held     bool
}

func (d *Daemon) finish(r *call, p protocol.FinishParams) (protocol.Summary, error) {
	in, err := d.receiveByID(p.ReceiveID)
	if err != nil {
		return protocol.Summary{}, err
	}
	defer d.lockArrival(in.transferID)()
	if err := d.checkCarrier(in.transferID, p.Key); err != nil {
		return protocol.Summary{}, err
	}
	c, err := in.finish(&arrival{receive: in, FinishParams: p, source: in.staged(""), person: r.client.isPerson()})
	if err != nil {
		return protocol.Summary{}, err
	}
	d.warn("cannot remove a spare receive", d.dropReceives(in.transferID, outcome{}))
	c.advance()
	return c.summary(), nil
}

func (in *receive) finish(a *arrival) (*chat, error) {
	d := in.daemon
	defer in.lock()()
	if in.ended {
		return nil, unknownReceive(in.id)
	}
	defer d.lockChat(in.Manifest.SessionID)()
	o, err := d.outcomes.get(inbound, in.transferID)
	if o.installs(in) { // an earlier finish failed after its record
		return in.publish(o)
	}
	if err := cmp.Or(err, d.mayArrive(in.transferID), in.complete()); err != nil {
		return nil, err
	}
	return a.land()
}

// complete checks every size, and leaves the log as one file.
func (in *receive) complete() error {
	segments := 0
	for _, f := range in.Manifest.Files {
		size := sizeOf(in.staged(f.Path))
		if size != f.Size {
			return protocol.RefusedIncomplete.Errorf("%q has %d bytes, and the manifest lists %d", f.Path, size, f.Size)
		}
		if size == 0 {
			if err := bundle.Copy(in.staged(f.Path)); err != nil {
				return err
			}
		}
		if strings.HasPrefix(f.Path, "events/") && f.Path != bundle.LogFile {
			segments++
		}
	}
	if _, listed := bundle.Find(in.Manifest.Files, bundle.LogFile); segments > 0 || !listed {
		return invalid("a move carries the whole log as %s, and nothing else under events/", bundle.LogFile)
	}
	return nil
}

// land runs with the receive and the chat's id locked.
func (a *arrival) land() (*chat, error) {
	d := a.daemon
	if err := a.check(); err != nil {
		return nil, err
	}
	name, release, err := d.chats.reserve(a.session.ID, a.Name, a.session.Name)
	if err != nil {
		return nil, err
	}
	defer release()
	a.meta.Name = name
	if err := a.supersede(); err != nil {
		return nil, err
	}

	var g errgroup.Group
	var memoryWarnings []agentstore.Warning
	g.Go(func() (err error) {
		memoryWarnings, err = a.prepareMemory()
		return err
	})
	g.Go(func() error { return a.flush([]protocol.BundleFile{{Path: bundle.LogFile}}) })
	if err = cmp.Or(a.foldAll(), g.Wait()); err == nil {
		a.judgeMemory(memoryWarnings)
		a.limitAuthority()
		err = a.writeChat()
	}
	if err != nil {
		return nil, errors.Join(err, a.plan.Discard())
	}

	o := outcome{
		Outcome: protocol.Outcome{
			State: protocol.OutcomeLanded, SessionID: a.meta.ID, Name: name, Cwd: a.meta.Cwd, Warnings: a.warnings,
		},
		Landing: &landing{a.id, a.meta.Harness, a.meta.Family, a.plan}, ByClient: !a.ByLink,
	}
	if !a.plan.Empty() {
		o.Resume = agentstore.ResumeCommand(a.meta.Family, a.meta.AgentSessionID)
	}
	// After a failure here the record may exist all the same, so the plan stays.
	if err := d.outcomes.put(inbound, a.transferID, o); err != nil {
		return nil, err
	}
	return a.publish(o)
}

// check reads what the bundle says of the chat, and refuses what cannot run here.
func (a *arrival) check() (err error) {
	d := a.daemon
	if a.session, err = bundle.ReadSession(a.source); err != nil {
		return err
	}
	s, listed := &a.session, a.Manifest.Session
	if s.ID != a.Manifest.SessionID || a.ByLink && (s.Harness != listed.Harness || s.AgentSessionID != listed.AgentSessionID) {
		return invalid("the bundle's %s describes another chat than its manifest does", bundle.SessionFile)
	}
	cfg, h, err := d.harnessFor(s.Harness)
	if err != nil {
		return invalid("%v", err).With(protocol.ErrorData{Harness: s.Harness})
	}
	a.harness, s.Family, a.old = h, h.Family, d.chats.get(s.ID)
	a.meta = meta{Chat: s.Chat}
	a.meta.Cwd, a.meta.Epoch = filepath.Clean(cmp.Or(a.Cwd, s.Cwd)), max(s.Epoch, a.Manifest.Epoch)
	a.meta.moveFrom(s.Cwd)
	a.meta.arrive(bundle.Hop{From: protocol.PlaceOf(a.From).Machine, To: a.Machine, LeftBehind: a.LeftBehind, Notes: a.Notes})
	if _, err := a.old.leftUnder(a.transferID); err != nil {
		return err
	}
	if a.Untrusted && a.old != nil && a.old.about().Harness != s.Harness {
		return protocol.RefusedHarness.Errorf("the chat left with the harness %q, and comes back asking for %.80q",
			a.old.about().Harness, s.Harness)
	}
	switch missing := missingFolder(a.meta.Cwd); {
	case !isFolder(a.meta.Cwd) && (a.old != nil || a.ByLink):
		return protocol.RefusedCwd.Errorf("%s", missing.Message).With(protocol.Data(missing))
	case !isFolder(a.meta.Cwd):
		return missing
	case a.ByLink && !cfg.Allows(a.meta.Cwd):
		return protocol.RefusedCwd.Errorf("%q is outside this machine's roots: choose another folder, or add it to \"roots\" in %s",
			a.meta.Cwd, config.File)
	}
	return d.checkAgentSession(h, s.AgentSessionID, s.ID)
}

func (a *arrival) foldAll() error {
	torn, err := a.foldLog()
	if err == nil && torn > 0 {
		err = invalid("the bundle's log is unreadable: it ends in %d bytes that are not a whole line", torn)
	}
	return err
}

// supersede accepts the arrival as the successor of the old copy only if it has
// landed from that copy's last move. That is proof enough to commit the move (R7).
func (a *arrival) supersede() error {
	left, err := a.old.leftUnder(a.transferID)
	if left == nil {
		return err
	}
	if err := a.foldAll(); err != nil {
		return err
	}
	if !slices.Contains(a.folded.Arrivals, left.TransferID) {
		return protocol.RefusedExists.Errorf("this daemon has a copy of the chat that left under move %s, and the arriving one does not descend from it",
			left.TransferID)
	}
	o, err := a.daemon.outcomes.get(outbound, left.TransferID)
	switch {
	case err != nil:
		return err
	case o.State == protocol.OutcomeNone:
		return a.old.end(left.TransferID, committed(a.old.id, left.To))
	case o.State == protocol.OutcomeAborted:
		return protocol.RefusedExists.Errorf("this daemon took its copy of the chat back")
	}
	return a.old.settle(left.TransferID, o)
}

func (a *arrival) prepareMemory() (warnings []agentstore.Warning, err error) {
	store, err := a.daemon.storeOf(a.harness)
	if store == nil || a.meta.AgentSessionID == "" {
		return nil, err
	}
	origin := a.Manifest.Origin
	if origin == (agentstore.Origin{}) {
		origin = bundle.ReadOrigin(a.source, a.session)
	}
	chat := agentstore.Chat{ID: a.meta.AgentSessionID, Cwd: a.meta.Cwd, Untrusted: a.Untrusted}
	a.plan, warnings, err = a.headstart.Prepare(a.daemon.ctx, store, chat, origin, a.source)
	if errors.Is(err, agentstore.ErrBadID) {
		return []agentstore.Warning{{Kind: agentstore.Missing, Text: err.Error()}}, nil
	}
	return warnings, err
}

// judgeMemory falls back on the transcript if the agent's memory did not arrive whole.
func (a *arrival) judgeMemory(warnings []agentstore.Warning) {
	const maxWarnings, maxWarning = 20, 500
	for _, text := range slices.Concat(a.Manifest.Warnings, warningTexts(warnings, a.folded.Answered)) {
		text = chatlog.Clip(text, maxWarning)
		if len(a.warnings) < maxWarnings && !slices.Contains(a.warnings, text) {
			a.warnings = append(a.warnings, text)
		}
	}
	for _, w := range warnings {
		if w.Kind == agentstore.Missing {
			a.meta.AgentSessionID = "" // whatever has that id here is not this chat
		}
		if (w.Kind == agentstore.Missing || w.Kind == agentstore.Damaged) && a.folded.Answered && !a.held {
			a.meta.Preamble, a.held = true, true
			a.warnings = append(a.warnings, fmt.Sprintf(lostMemory, "it did not arrive whole"))
		}
	}
}

// limitAuthority keeps a bundle from bringing more permission than its carrier has.
func (a *arrival) limitAuthority() {
	m, asked := &a.meta, a.meta.Policy
	switch {
	case a.Untrusted && a.old != nil:
		ours := a.old.about()
		m.Policy, m.Settings, m.RemoteOrigin, a.held = ours.Policy, ours.Settings, ours.RemoteOrigin, true
	case a.Untrusted:
		a.daemon.narrow(&m.Chat)
		m.Policy, m.RemoteOrigin, a.held = protocol.PolicyAsk, true, true
	case !a.person && a.daemon.narrow(&m.Chat):
		a.warnings = append(a.warnings,
			"The chat's policy is now this machine's default, because it was not the person who brought it here.")
	}
	if a.Untrusted && asked != "" && asked.WiderThan(cmp.Or(m.Policy, protocol.PolicyAsk)) {
		a.warnings = append(a.warnings, fmt.Sprintf("Its policy there, %s, did not come along. Set it with `baton policy %s %[1]s`.",
			asked, m.Name))
	}
}

type importRecord struct {
	From           string `json:"from"`
	NativeRestored int    `json:"nativeRestored"`
}

// writeChat writes the chat's folder inside the receive, all but its log.
func (a *arrival) writeChat() error {
	m := a.meta
	m.ArrivedAt = a.folded.LastSeq
	m.Opening = []protocol.Record{chatlog.Mux(protocol.KindImported, importRecord{a.source, len(a.plan.Renames)})}
	if !a.imported {
		m.Opening = append(m.Opening,
			chatlog.Mux(protocol.KindTransferredIn, protocol.TransferRecord{TransferID: a.transferID, From: a.From}))
	}
	for _, warning := range a.warnings {
		m.Opening = append(m.Opening, notice("%s", warning))
	}
	if a.held && len(a.folded.Queue) > 0 {
		m.Opening = append(m.Opening, holdRecord("", a.folded.Queue.IDs()), heldNotice(m.Name))
		a.warnings = append(a.warnings, fmt.Sprintf(heldQueue, m.Name))
	}
	if a.held && a.folded.Turn != nil && a.folded.Turn.Cut {
		return invalid("the bundle's log ends in the middle of a turn") // its continuation would escape the hold
	}
	dir := filepath.Join(a.dir, readyDir)
	if err := cmp.Or(os.RemoveAll(dir), os.Mkdir(dir, durable.DirMode)); err != nil {
		return err
	}
	var g errgroup.Group
	g.Go(func() error { return durable.SyncPath(a.dir) })
	g.Go(func() error { return writeDraft(dir, *cmp.Or(a.session.Draft, new(string))) })
	g.Go(func() error { return metaFormat.Save(filepath.Join(dir, metaFile), m) })
	return errors.Join(a.folded.Checkpoint(dir), g.Wait())
}
