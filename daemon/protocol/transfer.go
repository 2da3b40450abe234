package protocol

import "encoding/json"

// TransferSchema names the transfer protocol in a [Manifest].
const TransferSchema = "acpmux.transfer.v1"

// Limits of a transfer.
const (
	MaxPage        = 4 << 20
	DefaultPage    = 1 << 20
	MaxBundleBytes = 4 << 30
	MaxBundleFiles = 10_000
)

// The methods of acpmux.transfer.v1. The first four go to the source.
const (
	TransferBegin   Method[BeginParams, Manifest]      = "_acpmux/transfer_begin"
	TransferRead    Method[ReadParams, ReadResult]     = "_acpmux/transfer_read"
	TransferCommit  Method[EndParams, EndResult]       = "_acpmux/transfer_commit"
	TransferAbort   Method[EndParams, EndResult]       = "_acpmux/transfer_abort"
	TransferReceive Method[ReceiveParams, Receive]     = "_acpmux/transfer_receive"
	TransferWrite   Method[WriteParams, WriteResult]   = "_acpmux/transfer_write"
	TransferFinish  Method[FinishParams, Summary]      = "_acpmux/transfer_finish"
	TransferForget  Method[ForgetParams, ForgetResult] = "_acpmux/transfer_forget"
)

// What a link needs on top, announced as [FeatureLink]. A link shares the
// daemon's disk, so it reads and writes the files of a bundle itself.
const (
	// TransferPrepare lists the bundle of a chat that is still live, and may be
	// repeated. From then on the chat takes prompts but starts none, until the
	// move is aborted or the calling connection ends.
	TransferPrepare Method[PrepareParams, Manifest] = "_baton/transfer_prepare"
	// TransferStage flushes and folds what a link has written so far, so that
	// finish has only the tail to do. The link may write on meanwhile.
	TransferStage Method[StageParams, Empty] = "_baton/transfer_stage"
	// TransferExpect starts the programs that a staged chat will need, so that its
	// landing and its first turn need not wait for them.
	TransferExpect Method[ExpectParams, Empty] = "_baton/transfer_expect"
	// TransferOutcome looks a move up in the daemon's outcome table.
	TransferOutcome Method[OutcomeParams, Outcome] = "_baton/transfer_outcome"
)

// A Manifest lists a bundle.
type Manifest struct {
	Schema     string       `json:"schema"`
	TransferID string       `json:"transferId"`
	SessionID  string       `json:"sessionId"`
	Epoch      int64        `json:"epoch,omitempty"`
	Files      []BundleFile `json:"files"` // sorted by path
	Session    Summary      `json:"session"`

	// Origin says where the agent's store is on the source, so that a target
	// can find what it has of it already.
	Origin json.RawMessage `json:"origin,omitempty"`
	// Warnings tell the person what is wrong with the agent's memory of the chat.
	Warnings []string `json:"warnings,omitempty"`
	// LeftBehind names what the agent keeps for the chat that does not travel.
	LeftBehind []string `json:"leftBehind,omitempty"`
	// Delay, from prepare, tells the person why begin will wait, if not for a turn.
	Delay string `json:"delay,omitempty"`
}

// Size is the sum of the bundle's files.
func (m Manifest) Size() (size int64) {
	for _, f := range m.Files {
		size += f.Size
	}
	return size
}

// A BundleFile is one file of a bundle.
type BundleFile struct {
	Path string `json:"path"`
	Size int64  `json:"size"`

	// Local, given only to a link, is the file whose first Size bytes these are.
	Local string `json:"local,omitempty"`
	// AppendOnly promises that those bytes never change.
	AppendOnly bool `json:"appendOnly,omitempty"`
}

// A Place is the "to" or "from" of a move. Other clients may record any JSON.
type Place struct {
	Machine   string `json:"machine,omitempty"`
	Socket    string `json:"socket,omitempty"`
	SessionID string `json:"sessionId,omitempty"`
	Cwd       string `json:"cwd,omitempty"`
	By        string `json:"by,omitempty"`
}

// JSON encodes p for a "to" or "from" member.
func (p Place) JSON() json.RawMessage {
	raw, _ := json.Marshal(p) // strings always encode
	return raw
}

// PlaceOf decodes a "to" or "from" member. Any other JSON is the zero Place.
func PlaceOf(raw json.RawMessage) (p Place) {
	_ = json.Unmarshal(raw, &p)
	return p
}

// PrepareParams are the params of [TransferPrepare].
type PrepareParams struct {
	SessionID  string `json:"sessionId"`
	TransferID string `json:"transferId"`
	To         Place  `json:"to"`
	// Standby only lists. The chat goes on as if no move were planned.
	Standby bool `json:"standby,omitempty"`
	// Backup has a standby's listing include a memory that only the agent's own exporter can read.
	Backup bool `json:"backup,omitempty"`
}

// BeginParams are the params of [TransferBegin].
type BeginParams struct {
	SessionID string `json:"sessionId"`
	Interrupt bool   `json:"interrupt,omitempty"`
	To        Place  `json:"to,omitzero"`

	// AfterTurn waits for the running turn instead of refusing. Meanwhile the
	// chat takes prompts but starts none. Hanging up or aborting ends the wait.
	AfterTurn bool `json:"afterTurn,omitempty"`
	// Continue queues one prompt, ahead of the rest, that resumes the turn that
	// Interrupt cut. It runs wherever the chat ends up.
	Continue bool `json:"continue,omitempty"`
	// TransferID is chosen by the caller. A repeat returns the same manifest,
	// and an id that has ended never begins again.
	TransferID string `json:"transferId,omitempty"`
	// Key makes the freeze a link's: it has no lease, and only the same key ends it.
	Key string `json:"key,omitempty"`
}

// ReadParams are the params of [TransferRead].
type ReadParams struct {
	TransferID string `json:"transferId"`
	Epoch      int64  `json:"epoch,omitempty"`
	Path       string `json:"path"`
	Offset     int64  `json:"offset"`
	Limit      *int64 `json:"limit,omitempty"`
}

// ReadResult is the result of [TransferRead].
type ReadResult struct {
	Page
	Next int64 `json:"next"`
	EOF  bool  `json:"eof"`
}

// EndParams are the params of [TransferCommit] and [TransferAbort].
type EndParams struct {
	SessionID  string          `json:"sessionId"`
	TransferID string          `json:"transferId"`
	Epoch      int64           `json:"epoch,omitempty"`
	To         json.RawMessage `json:"to,omitempty"`

	// Key is the one given to begin. With a key, abort also ends a move that
	// never began, and a repeated abort succeeds.
	Key string `json:"key,omitempty"`
	// Hold makes abort thaw the chat and hold its queue, in one record.
	Hold bool `json:"hold,omitempty"`
}

// EndResult is the result of [TransferCommit] and [TransferAbort].
type EndResult struct {
	SessionID  string `json:"sessionId"`
	TransferID string `json:"transferId"`
	Committed  bool   `json:"committed,omitempty"`
	Aborted    bool   `json:"aborted,omitempty"`
}

// ReceiveParams are the params of [TransferReceive].
type ReceiveParams struct {
	Manifest json.RawMessage `json:"manifest"` // raw, so that a mover can pass it on unchanged
	Staging  *Staging        `json:"staging,omitempty"`
}

// Staging makes a receive a link's. It is guarded: it takes only the files that
// a chat of this agent can have, and lands only inside the daemon's roots. Its
// id is the move's, and a repeat replaces its manifest. If the chat was here
// before, the first call fills it with what the old copy has of the bundle.
type Staging struct {
	// Key is the content of [LinkKeyFile]. Every later call on the move needs it too.
	Key string `json:"key"`
	// Name is the name that finish will ask for, checked now.
	Name string `json:"name,omitempty"`
	// Keep, unless null, cuts each staged file to this many bytes, and deletes
	// the files that it does not list. The link then only appends.
	Keep map[string]int64 `json:"keep"`
}

// Receive is the result of [TransferReceive].
type Receive struct {
	ReceiveID string `json:"receiveId"`
	SessionID string `json:"sessionId"`
	// Dir, given only to a link, holds the bundle under [BundleDir]. The link
	// may keep files under [LinkDir]; they go when the receive ends.
	Dir string `json:"dir,omitempty"`
}

// LogFile is the path of a chat's log in its bundle.
const LogFile = "events/000001.ndjson"

// LinkKeyFile is the file in a daemon's home with the key by which the daemon knows its link. The link makes it.
const LinkKeyFile = "link.key"

// WorkspacesDir is the folder in a daemon's home for the clones and worktrees that moves make.
const WorkspacesDir = "workspaces"

// The folders in [Receive.Dir].
const (
	BundleDir = "bundle"
	LinkDir   = "link"
)

// WriteParams are the params of [TransferWrite].
type WriteParams struct {
	Page
	ReceiveID string `json:"receiveId"`
	Epoch     int64  `json:"epoch,omitempty"`
	Path      string `json:"path"`
	Offset    int64  `json:"offset"`
	Key       string `json:"key,omitempty"` // see [Staging]
}

// WriteResult is the result of [TransferWrite].
type WriteResult struct {
	Next int64 `json:"next"`
}

// StageParams are the params of [TransferStage].
type StageParams struct {
	ReceiveID string `json:"receiveId"`
	Key       string `json:"key,omitempty"` // see [Staging]
	// Cwd is where the chat is expected to land. With it, the agent's memory is rewritten now too.
	Cwd string `json:"cwd,omitempty"`
}

// ExpectParams are the params of [TransferExpect].
type ExpectParams struct {
	ReceiveID string `json:"receiveId"`
	Key       string `json:"key"` // see [Staging]
	Cwd       string `json:"cwd"` // where the chat is expected to land
	// ActiveAt is when the chat last worked, in Unix milliseconds. Its agent is started
	// only within the idle timeout of that.
	ActiveAt int64 `json:"activeAt,omitempty"`
	// Standby says that no move is under way, so nothing is started unless the agent is.
	Standby bool `json:"standby,omitempty"`
}

// FinishParams are the params of [TransferFinish].
type FinishParams struct {
	ReceiveID string          `json:"receiveId"`
	Epoch     int64           `json:"epoch,omitempty"`
	Cwd       string          `json:"cwd,omitempty"`
	Name      string          `json:"name,omitempty"`
	From      json.RawMessage `json:"from,omitempty"`
	Key       string          `json:"key,omitempty"` // see [Staging]

	// The agent is told these with its next prompt.
	Machine    string   `json:"machine,omitempty"`    // this one's name
	LeftBehind []string `json:"leftBehind,omitempty"` // the source's words
	Notes      []string `json:"notes,omitempty"`      // on how the workspace landed

	// Setup, which only the link may give, runs before the queue does.
	Setup *Setup `json:"setup,omitempty"`

	// Untrusted lands the chat with its queue held, and takes its policy, mode
	// and origin from this daemon's old copy, or else the narrow defaults.
	Untrusted bool `json:"untrusted,omitempty"`
}

// ForgetParams are the params of [TransferForget].
type ForgetParams struct {
	TransferID string `json:"transferId"`
	SessionID  string `json:"sessionId"`
	Key        string `json:"key,omitempty"` // see [Staging]
}

// ForgetResult is the result of [TransferForget]. Either answer is final.
type ForgetResult struct {
	TransferID string `json:"transferId"`
	Landed     bool   `json:"landed"`
}

// OutcomeParams are the params of [TransferOutcome].
type OutcomeParams struct {
	TransferID string `json:"transferId"`
}

// An Outcome says how a move ended on one daemon. It outlives the chat.
type Outcome struct {
	State     OutcomeState `json:"state"`
	SessionID string       `json:"sessionId,omitempty"`

	// Of a chat that landed.
	Name     string   `json:"name,omitempty"`
	Cwd      string   `json:"cwd,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Resume   []string `json:"resume,omitempty"` // the agent's own command for this chat
}

// OutcomeState is the state of an [Outcome].
type OutcomeState string

// A move ends on its source as committed or aborted, and on its target as
// landed or forgotten.
const (
	OutcomeNone      OutcomeState = ""
	OutcomeCommitted OutcomeState = "committed"
	OutcomeAborted   OutcomeState = "aborted"
	OutcomeLanded    OutcomeState = "landed"
	OutcomeForgotten OutcomeState = "forgotten"
)
