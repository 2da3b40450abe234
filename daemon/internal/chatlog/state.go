package chatlog

import (
	"encoding/json"
	"slices"
	"strings"

	"baton/daemon/protocol"
)

// Lengths of what a summary quotes, in characters.
const (
	PreviewLength = 200
	titleLength   = 80
)

// State is what a log says about its chat. The zero State is that of an empty log.
type State struct {
	Size      int64 `json:"size"` // bytes folded
	LastSeq   int64 `json:"lastSeq"`
	StateSeq  int64 `json:"stateSeq"` // of the daemon's own last record
	Records   int64 `json:"records"`
	UpdatedAt int64 `json:"updatedAt"`

	Status     protocol.SessionStatus `json:"status"`
	Title      string                 `json:"title"`
	LastPrompt string                 `json:"lastPrompt"`
	Reply      string                 `json:"reply"`     // how the answer to LastPrompt begins
	ReplyFull  bool                   `json:"replyFull"` // so later chunks need no reading
	Usage      json.RawMessage        `json:"usage,omitempty"`
	Commands   []string               `json:"commands,omitempty"` // the agent's slash commands

	Turns    int64              `json:"turns"`
	Answered bool               `json:"answered"` // the agent has a turn to remember
	Turn     *Turn              `json:"turn"`
	LastTurn *protocol.LastTurn `json:"lastTurn"`
	Queue    Queue              `json:"queue"`
	Offers   []Offer            `json:"offers"` // the open ones

	Frozen   *Departure `json:"frozen"`
	Left     *Departure `json:"left"`     // the move that took the chat away
	Arrivals []string   `json:"arrivals"` // the moves that brought it anywhere

	spent spentIndex
}

// A Turn has started and not ended.
type Turn struct {
	protocol.Turn
	Cut bool `json:"cut"` // a move is interrupting it, and wants it continued
}

// An Offer waits for the person's decision.
type Offer struct {
	protocol.Offer
	At int64 `json:"at"`
}

// A Departure is a move out of the daemon that wrote the record.
type Departure struct {
	protocol.TransferRecord
	At   int64 `json:"at"`
	Size int64 `json:"size"` // of the log that travels
}

// Closed reports whether the chat was closed or has moved away.
func (s *State) Closed() bool { return s.Status == protocol.StatusClosed }

// apply folds one record, which ends at byte end of the log. The log may be a
// stranger's: a message of the wrong shape has no effect, and is no error.
func (s *State) apply(e Entry, end int64) {
	s.Size, s.LastSeq = end, e.Seq
	s.Records++
	switch e.Dir {
	case protocol.DirIn:
		s.applyUpdate(e)
	case protocol.DirMux:
		s.StateSeq = e.Seq
		// An agent's exit must not reorder the list of chats. A turn in its own UI must, and logs only this status.
		if e.Kind != protocol.KindStatus || e.Msg("status").Str == string(protocol.StatusRunning) {
			s.UpdatedAt = e.At
		}
		s.Queue.apply(e)
		s.applyTurn(e)
		s.applyOffer(e)
		s.applyMove(e)
	}
}

func (s *State) applyUpdate(e Entry) {
	switch e.Kind {
	case KindAgentChunk:
		s.UpdatedAt = e.At
		if !s.ReplyFull {
			whole := s.Reply + e.Msg("params.update.content.text").Str
			s.Reply = Clip(whole, PreviewLength)
			s.ReplyFull = len(s.Reply) < len(whole)
		}
	case "usage_update":
		s.Usage = json.RawMessage(e.Msg("params.update").Raw)
	case "available_commands_update":
		s.Commands = nil
		for _, name := range e.Msg("params.update.availableCommands.#.name").Array() {
			s.Commands = append(s.Commands, Clip(name.Str, titleLength))
		}
	case "session_info_update":
		if title := e.Msg("params.update.title").Str; title != "" {
			s.Title = Clip(title, titleLength)
		}
	}
}

func (s *State) notePrompt(text string) {
	s.LastPrompt, s.Reply, s.ReplyFull = Clip(text, PreviewLength), "", false
	if s.Title == "" {
		line, _, _ := strings.Cut(strings.TrimSpace(s.LastPrompt), "\n")
		s.Title = Clip(line, titleLength)
	}
}

func (s *State) applyTurn(e Entry) {
	switch e.Kind {
	case protocol.KindStatus:
		s.Status = protocol.SessionStatus(e.Msg("status").Str)
	case protocol.KindUserMessage:
		s.notePrompt(e.Msg("text").Str)
		if e.Msg("steer").Bool() {
			s.spent.add(e)
		}
	case protocol.KindQueueRemoved:
		s.spent.add(e)
	case protocol.KindTurnStarted:
		msg := e.Msg("")
		s.Turns++
		s.Turn = &Turn{Turn: protocol.Turn{
			StartedAt: e.At, TurnSeq: e.Seq, TurnID: msg.Get("turnId").Str, PromptID: msg.Get("promptId").Str,
			Client: msg.Get("client").Str, Prompt: Clip(msg.Get("prompt").Str, PreviewLength),
		}}
	case protocol.KindResumed:
		s.Answered = e.Msg("level").Str != protocol.ResumedRehydrate
	case protocol.KindTurnCut:
		if s.Turn != nil {
			s.Turn.Cut = true
		}
	case protocol.KindTurnResult:
		msg := e.Msg("")
		s.spent.add(e)
		s.Turn = nil
		s.LastTurn = &protocol.LastTurn{
			EndedAt: e.At, TurnID: msg.Get("turnId").Str, PromptID: msg.Get("promptId").Str,
			Status: protocol.TurnStatus(msg.Get("status").Str), StopReason: msg.Get("stopReason").Str, ErrorText: msg.Get("error").Str,
		}
		s.Answered = s.Answered || s.LastTurn.Status == protocol.TurnCompleted
	}
}

func (s *State) applyOffer(e Entry) {
	switch e.Kind {
	case protocol.KindOffer:
		if offer, ok := decode[protocol.Offer](e); ok {
			s.Offers = append(s.Offers, Offer{offer, e.At})
		}
	case protocol.KindOfferDecision:
		id := e.Msg("offerId").Str
		s.Offers = slices.DeleteFunc(s.Offers, func(o Offer) bool { return o.OfferID == id })
	}
}

func (s *State) applyMove(e Entry) {
	switch e.Kind {
	case protocol.KindTransferOut:
		record, _ := decode[protocol.TransferRecord](e) // frozen all the same
		s.Frozen = &Departure{record, e.At, s.Size}
	case protocol.KindTransferAborted:
		s.Frozen = nil
	case protocol.KindTransferred:
		record, _ := decode[protocol.TransferRecord](e) // gone all the same
		s.Left = &Departure{TransferRecord: record, At: e.At}
		if s.Frozen != nil {
			s.Left.Size = s.Frozen.Size
		}
		s.Frozen, s.Status = nil, protocol.StatusClosed
	case protocol.KindImported:
		s.Frozen, s.Left, s.Status = nil, nil, protocol.StatusIdle
	case protocol.KindTransferredIn:
		s.Arrivals = append(s.Arrivals, e.Msg("transferId").Str)
	}
}

func decode[T any](e Entry) (v T, ok bool) {
	err := json.Unmarshal([]byte(e.Msg("").Raw), &v)
	return v, err == nil
}
