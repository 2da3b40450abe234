package daemon

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// Limits of offers. Lengths are in characters.
const (
	maxOpenOffers  = 8
	maxOfferTitle  = 80
	maxOfferPrompt = 20_000
	maxOfferName   = 120
)

func (d *Daemon) offer(r *call) (any, error) {
	if flag := gjson.GetBytes(r.Params, "worktree"); !flag.IsBool() && flag.Type != gjson.Null {
		return nil, invalid("worktree must be true or false")
	}
	var p protocol.OfferParams
	if err := r.Decode(&p); err != nil {
		return nil, err
	}
	c, err := d.chats.resolve(p.SessionID)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.meta.RemoteOrigin {
		return nil, invalid("a chat a remote device started offers no chats")
	}
	offer := protocol.Offer{OfferID: randomHex(32)}
	offer.Proposal, err = checkProposal(p.Proposal, c.meta.Cwd)
	if err := cmp.Or(c.mutableLocked(), err); err != nil {
		return nil, err
	}
	if len(c.log.State.Offers) >= maxOpenOffers {
		return nil, invalid("this chat already has %d open offers: wait for the person to answer one", maxOpenOffers)
	}
	return protocol.OfferDecision{
		OfferID: offer.OfferID, Outcome: protocol.OfferOffered,
	}, c.commitLocked(chatlog.Mux(protocol.KindOffer, offer))
}

func checkProposal(p protocol.Proposal, cwd string) (protocol.Proposal, error) {
	for _, text := range []*string{&p.Title, &p.Prompt, &p.Cwd, &p.Harness, &p.Model} {
		*text = strings.TrimSpace(*text)
	}
	p.Cwd = cmp.Or(p.Cwd, cwd)
	switch length := utf8.RuneCountInString; {
	case p.Title == "" || length(p.Title) > maxOfferTitle:
		return p, invalid("title must be 1 to %d characters", maxOfferTitle)
	case p.Prompt == "" || length(p.Prompt) > maxOfferPrompt:
		return p, invalid("prompt must be 1 to %d characters", maxOfferPrompt)
	case length(p.Harness) > maxOfferName:
		return p, invalid("harness is too long")
	case length(p.Model) > maxOfferName:
		return p, invalid("model is too long")
	case !isFolder(p.Cwd):
		return p, invalid("cwd must be an existing absolute folder")
	}
	return p, nil
}

func (c *chat) answerOffer(r *call, p protocol.RespondParams) (protocol.OfferDecision, error) {
	decision := p.OfferDecision
	if err := r.client.requirePerson("answer an offer"); err != nil {
		return decision, err
	}
	var child *chat
	var err error
	switch {
	case p.Outcome == protocol.OfferDismissed:
		decision.ChildSessionID = ""
	case p.Outcome != protocol.OfferAccepted:
		err = invalid("outcome must be accepted or dismissed")
	case p.ChildSessionID == "":
		err = invalid("an accepted offer names childSessionId")
	default:
		child, err = c.daemon.chats.resolve(p.ChildSessionID)
		if child == c {
			err = invalid("an offer cannot start its own chat")
		}
	}
	if err != nil {
		return decision, err
	}

	c.daemon.answering.Lock() // the only place that holds two chats' mutexes
	defer c.daemon.answering.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return decision, err
	}
	i := slices.IndexFunc(c.log.State.Offers, func(o chatlog.Offer) bool { return o.OfferID == p.OfferID })
	if i < 0 {
		return decision, invalid("no open offer has that offerId")
	}
	if child != nil {
		if err := child.startFor(c.id, c.log.State.Offers[i]); err != nil {
			return decision, err
		}
		decision.ChildSessionID = child.id
	}
	return decision, c.commitLocked(chatlog.Mux(protocol.KindOfferDecision, decision))
}

// startFor makes the chat the child of an offer. It may be repeated after a crash.
func (c *chat) startFor(parentID string, offer chatlog.Offer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return err
	}
	if m := c.meta; m.OfferID != offer.OfferID && (m.CreatedAt < offer.At || m.ParentID != "" || m.ForkSeq != nil) {
		return invalid("childSessionId must be a new chat started for this offer")
	}
	if err := c.changeLocked(func(m *meta) { m.ParentID, m.OfferID = parentID, offer.OfferID }); err != nil {
		return err
	}
	c.announceLocked(protocol.KindOfferDecision, c.log.State.LastSeq)
	return nil
}
