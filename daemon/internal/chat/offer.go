package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// Limits of offers. Lengths are in characters.
const (
	maxOpenOffers  = 8
	maxOfferTitle  = 80
	maxOfferPrompt = 20_000
	maxOfferName   = 120
)

// Offer logs a chat that the agent proposes to start.
func (c *Chat) Offer(p protocol.OfferParams) (none protocol.OfferDecision, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.meta.RemoteOrigin {
		return none, protocol.Invalidf("a chat a remote device started offers no chats")
	}
	offer := protocol.Offer{OfferID: home.RandomHex(32)}
	offer.Proposal, err = checkProposal(p.Proposal, c.meta.Cwd)
	if err := cmp.Or(c.mutableLocked(), err); err != nil {
		return none, err
	}
	if len(c.log.State.Offers) >= maxOpenOffers {
		return none, protocol.Invalidf("this chat already has %d open offers: wait for the person to answer one", maxOpenOffers)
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
		return p, protocol.Invalidf("title must be 1 to %d characters", maxOfferTitle)
	case p.Prompt == "" || length(p.Prompt) > maxOfferPrompt:
		return p, protocol.Invalidf("prompt must be 1 to %d characters", maxOfferPrompt)
	case length(p.Harness) > maxOfferName:
		return p, protocol.Invalidf("harness is too long")
	case length(p.Model) > maxOfferName:
		return p, protocol.Invalidf("model is too long")
	case !home.IsFolder(p.Cwd):
		return p, protocol.Invalidf("cwd must be an existing absolute folder")
	}
	return p, nil
}

// AnswerOffer accepts or dismisses an offer. resolve finds the chat that was started for it.
func (c *Chat) AnswerOffer(r *Call, p protocol.RespondParams, resolve func(string) (*Chat, error)) (protocol.OfferDecision, error) {
	decision := p.OfferDecision
	if err := r.RequirePerson("answer an offer"); err != nil {
		return decision, err
	}
	var child *Chat
	var err error
	switch {
	case p.Outcome == protocol.OfferDismissed:
		decision.ChildSessionID = ""
	case p.Outcome != protocol.OfferAccepted:
		err = protocol.Invalidf("outcome must be accepted or dismissed")
	case p.ChildSessionID == "":
		err = protocol.Invalidf("an accepted offer names childSessionId")
	default:
		child, err = resolve(p.ChildSessionID)
		if child == c {
			err = protocol.Invalidf("an offer cannot start its own chat")
		}
	}
	if err != nil {
		return decision, err
	}

	c.host.offerMu.Lock() // the only place that holds two chats' mutexes
	defer c.host.offerMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return decision, err
	}
	i := slices.IndexFunc(c.log.State.Offers, func(o chatlog.Offer) bool { return o.OfferID == p.OfferID })
	if i < 0 {
		return decision, protocol.Invalidf("no open offer has that offerId")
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
func (c *Chat) startFor(parentID string, offer chatlog.Offer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return err
	}
	if m := c.meta; m.OfferID != offer.OfferID && (m.CreatedAt < offer.At || m.ParentID != "" || m.ForkSeq != nil) {
		return protocol.Invalidf("childSessionId must be a new chat started for this offer")
	}
	if err := c.changeLocked(func(m *meta) { m.ParentID, m.OfferID = parentID, offer.OfferID }); err != nil {
		return err
	}
	c.Readers.announceLocked(protocol.KindOfferDecision, c.log.State.LastSeq)
	return nil
}

// The names under which an agent knows the offer tool.
const (
	offerServer = "cmux-sessions"
	offerTool   = "offer_session"
)

// toolServers returns a run's MCP servers: the client's, and the one through which its agent offers chats, if it may.
func (c *Chat) toolServers(cfg *config.Config, r *run) []agent.MCPServer {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.offers = cfg.Offers && agent.Getenv(c.harnesses.EnvOf(r.harness), "ACPMUX_AGENT_TOOLS") != "0" &&
		c.host.Executable != "" && !c.meta.RemoteOrigin && !slices.Contains(r.harness.Argv, "--strict-mcp-config")
	given := c.servers.forRunLocked(r)
	if !r.offers {
		return given
	}
	return append(given, agent.MCPServer{
		Name: offerServer, Command: c.host.Executable, Args: []string{"offer-mcp"},
		Env: []agent.EnvVar{{Name: "ACPMUX_OFFER_SESSION", Value: c.id}, {Name: "ACPMUX_SOCKET", Value: c.host.Socket}},
	})
}

// asksToOffer reports whether a permission request is for the offer tool. It goes by the
// adapter's word, since the model chooses a call's title. Codex and OpenCode do not ask.
func asksToOffer(family string, request json.RawMessage) bool {
	switch call := gjson.GetBytes(request, "toolCall"); family {
	case "claude":
		return call.Get("_meta.claudeCode.toolName").Str == "mcp__"+offerServer+"__"+offerTool
	case "gemini":
		mcp := call.Get("_meta.gemini-cli.mcp")
		return mcp.Get("server_name").Str == offerServer && mcp.Get("tool_name").Str == offerTool
	}
	return false
}
