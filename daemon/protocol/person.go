package protocol

import (
	"encoding/json"
	"slices"
)

// Methods for what the person decides: permissions, and an agent's offers.
const (
	SetPolicy         Method[PolicyParams, Summary]        = "_acpmux/set_policy"
	PermissionRespond Method[PermissionAnswer, Empty]      = "_acpmux/permission_respond"
	OfferSession      Method[OfferParams, OfferDecision]   = "_acpmux/offer_session"
	OfferRespond      Method[RespondParams, OfferDecision] = "_acpmux/offer_respond"
	// Trust lists the changes to project memory that a chat brought from a cloud
	// machine, and lets the person accept them.
	Trust Method[TrustParams, TrustResult] = "_baton/trust"
)

// TrustParams are the params of [Trust].
type TrustParams struct {
	SessionID string `json:"sessionId"`
	Accept    bool   `json:"accept,omitempty"`
}

// TrustResult is the result of [Trust].
type TrustResult struct {
	Changes []string `json:"changes"`          // safe to print
	Folder  string   `json:"folder,omitempty"` // where their text can be read, until they are accepted
}

// A Policy says which permission requests the daemon answers by itself.
type Policy string

// The policies, narrowest first.
const (
	PolicyDenyAll      Policy = "deny-all"
	PolicyAsk          Policy = "ask"
	PolicyApproveReads Policy = "approve-reads"
	PolicyApproveEdits Policy = "approve-edits"
	PolicyApproveAll   Policy = "approve-all"
)

// Policies names them all, narrowest first.
var Policies = []string{
	string(PolicyDenyAll), string(PolicyAsk), string(PolicyApproveReads), string(PolicyApproveEdits), string(PolicyApproveAll),
}

// Canonical returns the policy that p spells. No policy stays none.
func (p Policy) Canonical() (Policy, error) {
	switch {
	case p == "yolo":
		return PolicyApproveAll, nil
	case p == "accept-edits":
		return PolicyApproveEdits, nil
	case p != "" && p.width() < 0:
		return "", Errorf(CodeInvalidParams, "unknown policy %q: use deny-all, ask, approve-reads, approve-edits or approve-all", p)
	}
	return p, nil
}

// WiderThan reports whether p allows anything that q does not.
func (p Policy) WiderThan(q Policy) bool { return p.width() > q.width() }

func (p Policy) width() int { return slices.Index(Policies, string(p)) }

// PolicyParams are the params of [SetPolicy].
type PolicyParams struct {
	SessionID string `json:"sessionId"`
	Policy    Policy `json:"policy"`
}

// A PermissionRequest is an agent's question that waits for an answer.
type PermissionRequest struct {
	PermissionID   string          `json:"permissionId"`
	AgentRequestID json.RawMessage `json:"agentRequestId"`
	Request        json.RawMessage `json:"request"` // the params of ACP's session/request_permission
	// Elicitation has the params of ACP's elicitation/create, if the agent asks for the
	// answers to a form. Request then only names it, and has the one option [OptionSkip].
	Elicitation json.RawMessage `json:"elicitation,omitempty"`
}

// OptionSkip lets an agent go on without the answers to its form.
const OptionSkip = "skip"

// PermissionPending announces a [PermissionRequest].
type PermissionPending struct {
	PermissionRequest
	SessionID string `json:"sessionId"`
	Seq       int64  `json:"seq"`
	Via       string `json:"via"` // "attach" or "watch"
}

// A PermissionAnswer picks an option, or fills in a form. With neither, it cancels the request.
type PermissionAnswer struct {
	SessionID    string          `json:"sessionId"`
	PermissionID string          `json:"permissionId"`
	OptionID     string          `json:"optionId,omitempty"`
	Answers      json.RawMessage `json:"answers,omitempty"` // for a form, an object with a member for each field that is filled in
}

// A Proposal is a separate chat that an agent suggests.
type Proposal struct {
	Title    string `json:"title"`
	Prompt   string `json:"prompt"`
	Cwd      string `json:"cwd"`
	Worktree bool   `json:"worktree"`
	Harness  string `json:"harness,omitempty"`
	Model    string `json:"model,omitempty"`
}

// OfferParams are the params of [OfferSession].
type OfferParams struct {
	SessionID string `json:"sessionId"`
	Proposal
}

// An Offer is a recorded [Proposal].
type Offer struct {
	OfferID string `json:"offerId"`
	Proposal
}

// The outcomes of an offer.
const (
	OfferOffered   = "offered"
	OfferAccepted  = "accepted"
	OfferDismissed = "dismissed"
)

// An OfferDecision says what became of an offer.
type OfferDecision struct {
	OfferID        string `json:"offerId"`
	Outcome        string `json:"outcome"`
	ChildSessionID string `json:"childSessionId,omitempty"`
}

// RespondParams are the params of [OfferRespond].
type RespondParams struct {
	SessionID string `json:"sessionId"`
	OfferDecision
}

// AgentMark is the variable, with its value, that the daemon of a home puts in
// its agents' environment. A process that has it is never the person there.
func AgentMark(home string) string { return "BATON_AGENT_OF=" + home }
