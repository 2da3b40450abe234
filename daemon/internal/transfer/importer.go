package transfer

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
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// An importer turns a complete staging into a chat. It prepares everything out of
// sight, records the outcome, and leaves only renames to do.
type importer struct {
	target    *Target
	home      *home.Home
	harnesses *harness.Set
	staging   *staging
	params    protocol.FinishParams
	source    string // the bundle's folder, which is not the staged one if no move brought it
	person    bool
	reviving  bool

	session  bundle.Session
	harness  config.Harness
	old      Chat         // the copy that left, if any
	known    *bundle.Chat // the chat as it last was on this machine, if ever
	about    bundle.Chat
	plan     agentstore.Plan
	warnings []string
	held     bool // its queue must wait for the person
}

func (st *staging) importer(source string, p protocol.FinishParams, person bool) *importer {
	return &importer{target: st.target, home: st.home, harnesses: st.harnesses, staging: st, params: p, source: source, person: person}
}

// finish runs with the move locked.
func (st *staging) finish(p protocol.FinishParams, person bool) (Chat, error) {
	defer st.lock()()
	if st.ended {
		return nil, unknownReceive(st.id)
	}
	defer st.home.LockChat(st.record.Manifest.SessionID)()
	o, err := st.target.outcomes.get(inbound, st.transferID)
	if o.installs(st) { // an earlier finish failed after its record
		return st.publish(o)
	}
	if err = cmp.Or(err, st.target.mayArrive(st.transferID)); err == nil {
		err = st.complete()
	}
	if err != nil {
		return nil, err
	}
	return st.importer(st.staged(""), p, person).land()
}

// complete checks that every listed file has arrived whole, and makes the empty ones.
func (st *staging) complete() error {
	segments := 0
	for _, f := range st.record.Manifest.Files {
		size := sizeOf(st.staged(f.Path))
		if size != f.Size {
			return protocol.RefusedIncomplete.Errorf("%q has %d bytes, and the manifest lists %d", f.Path, size, f.Size)
		}
		if size == 0 {
			if err := bundle.Copy(st.staged(f.Path)); err != nil {
				return err
			}
		}
		if strings.HasPrefix(f.Path, "events/") && f.Path != bundle.LogFile {
			segments++
		}
	}
	if _, listed := bundle.Find(st.record.Manifest.Files, bundle.LogFile); segments > 0 || !listed {
		return protocol.Invalidf("a move carries the whole log as %s, and nothing else under events/", bundle.LogFile)
	}
	return nil
}

// land runs with the staging and the chat's id locked.
func (im *importer) land() (Chat, error) {
	defer im.staging.headstart.Close()
	if err := im.check(); err != nil {
		return nil, err
	}
	name, release, err := im.target.chats.Reserve(im.session.ID, im.params.Name, im.session.Name)
	if err != nil {
		return nil, err
	}
	defer release()
	im.about.Name = name
	if err := im.supersede(); err != nil {
		return nil, err
	}

	var g errgroup.Group
	var memoryWarnings []agentstore.Warning
	g.Go(func() (err error) {
		memoryWarnings, err = im.prepareMemory()
		return err
	})
	g.Go(im.staging.flushLog)
	err = im.foldAll()
	if err = cmp.Or(err, g.Wait()); err == nil {
		im.judgeMemory(memoryWarnings)
		im.limitAuthority()
		im.held = im.held || im.reviving
		err = im.writeChat()
	}
	if err != nil {
		return nil, errors.Join(err, im.plan.Discard())
	}

	o := outcome{
		Outcome: protocol.Outcome{
			State: protocol.OutcomeLanded, SessionID: im.about.ID, Name: name, Cwd: im.about.Cwd, Warnings: im.warnings,
		},
		Install:  &installPlan{im.staging.id, im.about.Harness, im.about.Family, im.plan},
		ByClient: !im.staging.byLink,
	}
	if !im.plan.Empty() {
		o.Resume = agentstore.ResumeCommand(im.about.Family, im.about.AgentSessionID)
	}
	// After a failure here the record may exist all the same, so the plan stays.
	if err := im.target.outcomes.put(inbound, im.staging.transferID, o); err != nil {
		return nil, err
	}
	return im.staging.publish(o)
}

// check reads what the bundle says of the chat, and refuses what cannot run here.
func (im *importer) check() (err error) {
	if im.session, err = bundle.ReadSession(im.source); err != nil {
		return err
	}
	s, m, p, guarded := &im.session, im.staging.record.Manifest, im.params, im.staging.byLink
	if p.Setup != nil && !guarded {
		return errNotTheLink
	}
	if s.ID != m.SessionID || guarded && (s.Harness != m.Session.Harness || s.AgentSessionID != m.Session.AgentSessionID) {
		return protocol.Invalidf("the bundle's %s describes another chat than its manifest does", bundle.SessionFile)
	}
	cfg, h, err := im.harnesses.Runnable(s.Harness)
	if err != nil {
		return protocol.Invalidf("%v", err).With(protocol.ErrorData{Harness: s.Harness})
	}
	im.harness, s.Family, im.old = h, h.Family, im.target.chats.Get(s.ID)
	im.about = s.Chat
	im.about.Cwd, im.about.Epoch = filepath.Clean(cmp.Or(p.Cwd, s.Cwd)), max(s.Epoch, m.Epoch)
	im.about.MoveFrom(s.Cwd)
	im.about.Arrive(bundle.Hop{From: protocol.PlaceOf(p.From).Machine, To: p.Machine, LeftBehind: p.LeftBehind, Notes: p.Notes})
	if _, err := leftUnder(im.old, im.staging.transferID); err != nil {
		return err
	}
	if im.old != nil {
		im.known = new(im.old.Standing().About)
	}
	if im.params.Untrusted && im.known != nil && im.known.Harness != s.Harness {
		return protocol.RefusedHarness.Errorf("the chat left with the harness %q, and comes back asking for %.80q",
			im.known.Harness, s.Harness)
	}
	switch missing := chat.MissingFolder(im.about.Cwd); {
	case !home.IsFolder(im.about.Cwd) && (im.old != nil || guarded):
		return protocol.RefusedCwd.Errorf("%s", missing.Message).With(protocol.Data(missing))
	case !home.IsFolder(im.about.Cwd):
		return missing
	case guarded && !cfg.Allows(im.about.Cwd):
		return protocol.RefusedCwd.Errorf("%q is outside this machine's roots: choose another folder, or add it to \"roots\" in %s",
			im.about.Cwd, config.File)
	}
	return im.target.checkAgentSession(h, s.AgentSessionID, s.ID)
}

func (im *importer) foldAll() error {
	torn, err := im.staging.foldLog()
	if err == nil && torn > 0 {
		err = protocol.Invalidf("the bundle's log is unreadable: it ends in %d bytes that are not a whole line", torn)
	}
	return err
}

// supersede lets the arriving chat replace the old copy only if its log shows that it
// landed from that copy's last move. That is proof enough to commit the move (R7).
func (im *importer) supersede() error {
	left, err := leftUnder(im.old, im.staging.transferID)
	if left == nil {
		return err
	}
	if err := im.foldAll(); err != nil {
		return err
	}
	if !slices.Contains(im.staging.folded.Arrivals, left.TransferID) {
		return protocol.RefusedExists.Errorf("this daemon has a copy of the chat that left under move %s, and the arriving one does not descend from it",
			left.TransferID)
	}
	o, err := im.target.outcomes.get(outbound, left.TransferID)
	switch {
	case err != nil:
		return err
	case o.State == protocol.OutcomeNone:
		return im.target.source.end(im.old, left.TransferID, committed(im.old.ID(), left.To))
	case o.State == protocol.OutcomeAborted:
		return protocol.RefusedExists.Errorf("this daemon took its copy of the chat back")
	}
	return im.target.source.settle(im.old, left.TransferID, o)
}

func (im *importer) prepareMemory() (warnings []agentstore.Warning, err error) {
	store, err := im.harnesses.StoreOf(im.harness)
	if store == nil || im.about.AgentSessionID == "" {
		return nil, err
	}
	origin := im.staging.record.Manifest.Origin
	if origin == (agentstore.Origin{}) {
		origin = bundle.ReadOrigin(im.source, im.session)
	}
	memory := agentstore.Chat{ID: im.about.AgentSessionID, Cwd: im.about.Cwd, Untrusted: im.params.Untrusted}
	im.plan, warnings, err = im.staging.headstart.Prepare(im.home.Ctx, store, memory, origin, im.source)
	if errors.Is(err, agentstore.ErrBadID) {
		return []agentstore.Warning{{Kind: agentstore.Missing, Text: err.Error()}}, nil
	}
	return warnings, err
}

// judgeMemory falls back on the transcript if the agent's memory did not arrive whole.
func (im *importer) judgeMemory(warnings []agentstore.Warning) {
	const maxWarnings, maxWarning = 20, 500
	for _, text := range slices.Concat(im.staging.record.Manifest.Warnings, harness.WarningTexts(warnings, im.staging.folded.Answered)) {
		text = chatlog.Clip(text, maxWarning)
		if len(im.warnings) < maxWarnings && !slices.Contains(im.warnings, text) {
			im.warnings = append(im.warnings, text)
		}
	}
	for _, w := range warnings {
		if w.Kind == agentstore.Missing {
			im.about.AgentSessionID = "" // whatever has that id here is not this chat
		}
		if (w.Kind == agentstore.Missing || w.Kind == agentstore.Damaged) && im.staging.folded.Answered && !im.held {
			im.about.Preamble, im.held = true, true
			im.warnings = append(im.warnings, fmt.Sprintf(chat.LostMemory, "it did not arrive whole"))
		}
	}
}

// limitAuthority keeps a bundle from bringing more permission than its carrier has.
func (im *importer) limitAuthority() {
	m, asked := &im.about, im.about.Policy
	switch {
	case im.params.Untrusted && im.known != nil:
		ours := im.known
		m.Policy, m.Settings, m.RemoteOrigin, im.held = ours.Policy, ours.Settings, ours.RemoteOrigin, true
	case im.params.Untrusted:
		im.harnesses.Narrow(m)
		m.Policy, m.RemoteOrigin, im.held = protocol.PolicyAsk, true, true
	case !im.person && im.harnesses.Narrow(m):
		im.warnings = append(im.warnings,
			"The chat's policy is now this machine's default, because it was not the person who brought it here.")
	}
	if im.params.Untrusted && asked != "" && asked.WiderThan(cmp.Or(m.Policy, protocol.PolicyAsk)) {
		im.warnings = append(im.warnings, fmt.Sprintf("Its policy there, %s, did not come along. Set it with `baton policy %s %[1]s`.",
			asked, m.Name))
	}
}

type importRecord struct {
	From           string `json:"from"`
	NativeRestored int    `json:"nativeRestored"`
}

// writeChat writes the chat's folder inside the staging, all but its log.
func (im *importer) writeChat() error {
	st := im.staging
	opening := []protocol.Record{chatlog.Mux(protocol.KindImported, importRecord{im.source, len(im.plan.Renames)})}
	if im.source == st.staged("") {
		opening = append(opening,
			chatlog.Mux(protocol.KindTransferredIn, protocol.TransferRecord{TransferID: st.transferID, From: im.params.From}))
	}
	for _, warning := range im.warnings {
		opening = append(opening, chatlog.Notice("%s", warning))
	}
	if im.held && len(st.folded.Queue) > 0 {
		im.warnings = append(im.warnings, fmt.Sprintf(chat.HeldQueue, im.about.Name))
	}
	if im.held && !im.reviving && st.folded.Turn != nil && st.folded.Turn.Cut {
		return protocol.Invalidf("the bundle's log ends in the middle of a turn") // its continuation would escape the hold
	}
	dir := filepath.Join(st.dir, readyDir)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return chat.Arrival{
		About: im.about, Draft: *cmp.Or(im.session.Draft, new(string)), Log: &st.folded, Opening: opening, HoldQueue: im.held,
		Setup: im.params.Setup,
	}.Write(dir)
}
