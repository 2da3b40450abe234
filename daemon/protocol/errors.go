package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Error codes.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeUnknownMethod  = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
	CodeNotFound       = -32002 // a session, a move or a receive
	CodeRefused        = -32000
	CodeCancelled      = -32800 // by [NotifyCancelRequest]
)

// NotifyCancelRequest tells a peer that its answer to a request is no longer wanted. It still gives one.
const NotifyCancelRequest = "$/cancel_request"

// CancelRequest is the params of [NotifyCancelRequest], as Baton sends them. It also takes an id that is a string.
type CancelRequest struct {
	RequestID uint64 `json:"requestId"`
}

// ErrClosed means that the connection ended before the reply came. The call
// may have run all the same.
var ErrClosed = errors.New("connection closed")

// Error is a JSON-RPC error: the peer heard the call and said no.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"` // raw, because an agent's errors pass through
}

// ErrorData holds the members that the daemon puts in [Error.Data].
type ErrorData struct {
	Reason     string          `json:"reason,omitempty"`
	Refusal    Refusal         `json:"refusal,omitempty"`
	SessionID  string          `json:"sessionId,omitempty"`  // the id or name that matches no chat
	TransferID json.RawMessage `json:"transferId,omitempty"` // a string, or null for "no move"
	Harness    string          `json:"harness,omitempty"`
	Machine    string          `json:"machine,omitempty"` // of a link's error
	Size       *int64          `json:"size,omitempty"`
	MovedTo    json.RawMessage `json:"movedTo,omitempty"`
}

// Errorf returns an error with the given code.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalidf returns an error with [CodeInvalidParams].
func Invalidf(format string, args ...any) *Error { return Errorf(CodeInvalidParams, format, args...) }

func (e *Error) Error() string { return e.Message }

// With returns a copy of e that carries data. A refusal keeps its kind.
func (e *Error) With(data ErrorData) *Error {
	data.Refusal = cmp.Or(data.Refusal, Data(e).Refusal)
	raw, _ := json.Marshal(data) // fails only on invalid raw members, which leaves no data
	return &Error{Code: e.Code, Message: e.Message, Data: raw}
}

// Code returns the code of the [Error] in err's chain, or 0.
func Code(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return 0
}

// Data returns the data of the [Error] in err's chain, if it has any.
func Data(err error) (data ErrorData) {
	if e, ok := errors.AsType[*Error](err); ok {
		_ = json.Unmarshal(e.Data, &data) // data of another shape counts as none
	}
	return data
}

// Values of [ErrorData.Reason].
const (
	ReasonTooLarge       = "message.too_large"
	ReasonPersonRequired = "permission.person_required"
	ReasonProofRefused   = "person.proof_refused"
	ReasonNoSteering     = "steer.unavailable"
	ReasonCwdMissing     = "cwd_missing"
	ReasonNoChat         = "session.not_found"
	ReasonName           = "name_unavailable"
)

// A Refusal is the kind of a transfer error. The wire carries it in [ErrorData],
// and for plain acpmux clients as the message prefix "transfer.<kind>: ".
type Refusal string

// The kinds of transfer error.
const (
	RefusedBusy       Refusal = "busy"       // a turn is running
	RefusedClosed     Refusal = "closed"     // the chat is closed, or the move has ended
	RefusedMoving     Refusal = "moving"     // the chat is frozen
	RefusedMoved      Refusal = "moved"      // the chat lives on another machine now
	RefusedUnknown    Refusal = "unknown"    // no such move or receive
	RefusedRead       Refusal = "read"       // no such file in the bundle
	RefusedKey        Refusal = "key"        // the move belongs to a link
	RefusedSchema     Refusal = "schema"     // the manifest is of another version
	RefusedExists     Refusal = "exists"     // the target has this chat
	RefusedHarness    Refusal = "harness"    // the target lacks the agent
	RefusedSize       Refusal = "size"       // past a limit
	RefusedSpace      Refusal = "space"      // the target's disk is too full
	RefusedForgotten  Refusal = "forgotten"  // the target promised never to land this move
	RefusedPath       Refusal = "path"       // not a file of this bundle
	RefusedData       Refusal = "data"       // bad base64
	RefusedOffset     Refusal = "offset"     // the write does not append
	RefusedIncomplete Refusal = "incomplete" // a file is short
	RefusedCwd        Refusal = "cwd"        // the folder is missing or outside the roots
)

// Errorf returns a transfer error of this kind.
func (r Refusal) Errorf(format string, args ...any) *Error {
	return Errorf(CodeRefused, "transfer.%s: %s", r, fmt.Sprintf(format, args...)).With(ErrorData{Refusal: r})
}

// SplitRefusal returns the kind of the transfer error in err's chain and the
// text after the prefix. For any other error the kind is empty.
func SplitRefusal(err error) (Refusal, string) {
	if e, ok := errors.AsType[*Error](err); ok && Data(e).Refusal != "" {
		kind := Data(e).Refusal
		return kind, strings.TrimPrefix(e.Message, kind.Errorf("").Message)
	} else if err == nil {
		return "", ""
	}
	return "", err.Error()
}
