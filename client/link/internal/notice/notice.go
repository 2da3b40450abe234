// Package notice owns telling the person what happens in chats that nobody is attached to.
//
//	notice.go     what a notice says
//	watch.go      which changes of a chat call for one
//	notifier.go   one for each event, kept on disk until it is sent
//	send.go       the request to a URL, and the command
package notice

import (
	"strings"
	"time"
	"unicode"
)

// An Event is what a notice is about.
type Event string

// The events.
const (
	Permission Event = "permission"
	Question   Event = "question"
	Done       Event = "done"
	Failed     Event = "failed"
	Offer      Event = "offer"
	GivenBack  Event = "given_back"
	Test       Event = "test"
)

var predicates = map[Event]string{
	Permission: "waits for permission",
	Question:   "waits for an answer",
	Done:       "has finished",
	Failed:     "has failed",
	Offer:      "offers a new chat",
	GivenBack:  "did not move",
	Test:       "can send notices",
}

// A Notice tells of one event.
type Notice struct {
	// ID is the same in each try, so that a receiver can drop a repeat.
	ID      string    `json:"id"`
	Event   Event     `json:"event"`
	Machine string    `json:"machine"`
	Chat    string    `json:"chat"` // its name
	At      time.Time `json:"at"`
	// Detail has the chat's own words, and is sent only if the person has asked for it.
	Detail string `json:"detail,omitempty"`
}

// message is the notice as one line for a person.
func (n Notice) message() string {
	text := n.Chat + " on " + n.Machine + " " + predicates[n.Event]
	if n.Detail == "" {
		return text
	}
	return text + ": " + n.Detail
}

// maxText, in characters, keeps a message within the 4,096 bytes that ntfy takes.
const maxText = 500

// oneLine makes what an agent wrote short, and unable to steer a terminal.
func oneLine(text string) string {
	runes := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }), " "))
	if len(runes) > maxText {
		runes = append(runes[:maxText-1], '…')
	}
	return string(runes)
}
