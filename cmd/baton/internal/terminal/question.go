package terminal

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"baton/daemon/protocol"
)

// readingTime is how long a question must have stood before a key can answer
// it. What comes sooner was typed for something else.
const readingTime = 500 * time.Millisecond

// A question is an agent's open permission request.
type question struct {
	id, title string
	options   []option
}

type option struct {
	ID   string `json:"optionId"`
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// label is the option's name, and its kind where the name does not say as
// much: the agent chooses the name, but the kind is what counts.
func (o option) label() string {
	name := OneLine(cmp.Or(o.Name, o.ID))
	if verb, _, _ := strings.Cut(o.Kind, "_"); !strings.Contains(strings.ToLower(name), verb) {
		return name + " (" + OneLine(strings.ReplaceAll(o.Kind, "_", " ")) + ")"
	}
	return name
}

func (q question) heading() string { return "Permission: " + q.title }

func (q question) nameOf(optionID string) string {
	for _, o := range q.options {
		if o.ID == optionID {
			return o.label()
		}
	}
	return "cancelled"
}

// choices lists the options under the numbers that pick them.
func (q question) choices() []string {
	choices := make([]string, len(q.options))
	for i, o := range q.options {
		choices[i] = fmt.Sprintf("%d  %s", i+1, o.label())
	}
	return choices
}

func (q question) pick(number string) (option, bool) {
	n, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || n < 1 || n > len(q.options) {
		return option{}, false
	}
	return q.options[n-1], true
}

func (q question) answer(ctx context.Context, c protocol.Caller, chat, number string) error {
	chosen, ok := q.pick(number)
	if !ok {
		return fmt.Errorf("answer with a number from 1 to %d", len(q.options))
	}
	_, err := protocol.PermissionRespond.Call(ctx, c, protocol.PermissionAnswer{
		SessionID: chat, PermissionID: q.id, OptionID: chosen.ID,
	})
	return err
}
