package link

// A standby is a move that stops before its freeze. Its order says so, and the
// source freezes nothing under it. A second order for the same move, signed as
// any other, lets it go on: the staged files, their hashes and the place of the
// workspace are then simply still there.

import (
	"bytes"
	"cmp"
	"context"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

var errStandbyOff = move.ReasonCancelled.Refuse("the standby was turned off just then: move the chat again")

func (l *Link) standbyOf(chat string, on trust.Key) (entry, bool) {
	for _, e := range l.journal.standbys() {
		if e.Stage == standing && e.Terms.SessionID == chat && e.Move.Target == on {
			return e, true
		}
	}
	return entry{}, false
}

// arm returns the chat's standby on a machine, and starts one if it has none that fits its folder.
func (l *Link) arm(t terms, on trust.Key) (e entry, isNew bool, err error) {
	l.standbys.arming.Lock()
	defer l.standbys.arming.Unlock()
	if e, ok := l.standbyOf(t.SessionID, on); ok {
		t.Cwd = cmp.Or(t.Cwd, e.Terms.Cwd)
		if t.Cwd == e.Terms.Cwd && !l.folderChanged(e) {
			return e, false, nil
		} else if err := l.departureOf(e.Move.ID).drop(); err != nil {
			return e, false, err
		}
	}
	a := l.account.get()
	self, err := a.personal("keep a chat on standby")
	if err != nil {
		return e, false, err
	}
	target, _ := a.roster.Ever(on)
	o, err := a.order(self, target, terms{SessionID: t.SessionID, Chat: t.Chat, Cwd: t.Cwd, Standby: true})
	if err != nil {
		return e, false, err
	}
	e = l.newEntry(o, standing)
	if err := l.journal.put(e); err != nil {
		return e, false, err
	}
	l.keep(e)
	return e, true, nil
}

// drop turns a standby off. Its keeper then has the target forget it.
func (d *departure) drop() error {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	e := d.entry()
	if e.Stage != standing {
		return nil
	}
	e.Stage = dropped
	defer d.background.Go(d.endPass)
	defer d.standbys.wake(d.id)
	return d.journal.put(e)
}

// A takeUp is what an order needs to turn a standby into a move.
type takeUp struct {
	Move   uuid.UUID `json:"move"`
	Secret secret    `json:"secret"`
}

type takeUpParams struct {
	Terms  terms     `json:"terms"`
	Target trust.Key `json:"target"`
}

const takeUpMethod protocol.Method[takeUpParams, takeUp] = "takeUp"

// orderMove orders a move, which takes up the chat's standby on the target if there is one.
func (l *Link) orderMove(ctx context.Context, source, target trust.Machine, t terms) (opened, error) {
	a, p := l.account.get(), takeUpParams{t, target.Key}
	var up takeUp // if it cannot be had, the move only takes longer
	if source.Key == a.key {
		up, _ = l.findStandby(ctx, p)
	} else if source.Role == trust.Personal && (target.Key != a.key || l.hasStandby(t.SessionID)) {
		up, _ = callMachine(ctx, l, source, linkService, takeUpMethod, p)
	}
	if up.Secret == nil {
		return a.order(source, target, t)
	}
	return a.orderAs(up, source, target, t)
}

// findStandby returns nothing if the target has readied another folder than the move needs.
func (l *Link) findStandby(_ context.Context, p takeUpParams) (takeUp, error) {
	e, ok := l.standbyOf(p.Terms.SessionID, p.Target)
	e.Terms.Include = p.Terms.Include
	if !ok || p.Terms.NoWorkspace || p.Terms.Cwd != "" && p.Terms.Cwd != e.Terms.Cwd || l.folderChanged(e) {
		return takeUp{}, nil
	}
	return takeUp{e.Move.ID, e.Secret}, nil
}

// folderChanged reports whether the chat's folder has become another kind of
// place than the target was told of, as by `git init`, or the agent has left it.
func (l *Link) folderChanged(e entry) bool {
	leaving, err := l.leaving(e)
	if err != nil || e.Folder == "" {
		return false
	}
	if chat, err := protocol.Info.Call(l.ctx, l.daemon, protocol.SessionRef{SessionID: e.Terms.SessionID}); err == nil && chat.Cwd != e.Folder {
		return true
	}
	kind := func(d workspace.Description) (k [4]string) {
		k[0], k[1] = d.HomePath, d.Folder
		if d.Repository != nil {
			k[1], k[2], k[3] = d.Repository.Name, d.Repository.Subfolder, string(d.Repository.Format)
		}
		return k
	}
	now, err := leaving.Describe(l.ctx)
	return err == nil && kind(now) != kind(e.Workspace) // a capture refuses what Describe does
}

func (d *departure) accept(e entry) error {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	return d.acceptLocked(e)
}

// acceptLocked journals a move that is new, or that takes up a standby.
func (d *departure) acceptLocked(e entry) error {
	switch before := d.entry(); {
	case before.Stage == "":
	case !before.standsBy():
		return move.ReasonBusy.Refuse("%s is on its way to %s already: see `baton moves`", e.Terms.Chat, e.Report.To)
	case !e.continues(before.opened):
		return errNotTheStandby
	case before.Stage == dropped:
		e.Stage, e.Report.Reason, e.Report.Error = withdrawn, errStandbyOff.Reason, errStandbyOff.Text
	default:
		e.Folder, e.Workspace, e.Terms.Cwd, e.StoodBy = before.Folder, before.Workspace, before.Terms.Cwd, true
		defer d.standbys.wake(d.id)
	}
	return d.journal.put(e)
}

var errNotTheStandby = move.ReasonUnauthorized.Refuse("the order has the id of another chat's standby")

func (o opened) continues(standby opened) bool {
	return o.Move == standby.Move && bytes.Equal(o.Secret, standby.Secret) && o.Terms.SessionID == standby.Terms.SessionID
}

// afterMove starts again the standby that a move took up, if the chat is still here.
func (d *departure) afterMove(e entry) {
	if e.Report.State != move.Landed && e.StoodBy {
		if _, _, err := d.arm(e.Terms, e.Move.Target); err != nil {
			d.log.Warn("a standby has ended with the move that took it up", "move", d.id, "error", err)
		}
	}
}
