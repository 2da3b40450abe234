package terminal

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"baton/daemon/protocol"
)

// readingTime is how long a question must have stood before a key can answer
// it. What comes sooner was typed for something else.
const readingTime = 500 * time.Millisecond

// A question is an agent's open permission request, or its form.
type question struct {
	id, title string
	options   []option

	form   bool
	fields []field
	at     int     // the field that is asked now
	given  answers // to those before it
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

func (q question) heading() string {
	if q.form {
		return q.title
	}
	return "Permission: " + q.title
}

// A step is one thing to answer: a request, or a field of a form.
type step struct {
	id string
	at int
}

func (q question) step() step { return step{q.id, q.at} }

// field is the one that is asked now. A form without any asks only whether to go on.
func (q question) field() field {
	if len(q.fields) == 0 {
		return field{required: true, choices: []choice{{name: "Go on"}}}
	}
	return q.fields[q.at]
}

// outcome says how the question was answered.
func (q question) outcome(decision protocol.PermissionDecision) (lines []string) {
	if decision.Answers != nil {
		for _, f := range q.fields {
			lines = append(lines, f.title()+": "+f.given(decode[answers](decision.Answers)))
		}
		return lines
	}
	for _, o := range q.options {
		if o.ID == decision.Outcome.OptionID && q.form {
			return []string{"skipped"}
		} else if o.ID == decision.Outcome.OptionID {
			return []string{o.label()}
		}
	}
	return []string{"cancelled"}
}

// topic names the field that is asked now, where the heading does not say it all.
func (q question) topic() string {
	if len(q.fields) == 0 {
		return ""
	}
	f := q.field()
	topic := f.title()
	if about := f.schema.Get("description").Str; about != "" {
		topic += ": " + OneLine(about)
	}
	if preset := f.schema.Get("default"); preset.Exists() {
		topic += " [" + f.given(answers{f.key: []byte(preset.Raw)}) + "]"
	}
	if len(q.fields) > 1 {
		topic += fmt.Sprintf(" (%d of %d)", q.at+1, len(q.fields))
	}
	return topic
}

// choices lists the options under the numbers that pick them.
func (q question) choices() (choices []string) {
	if !q.form {
		for i, o := range q.options {
			choices = append(choices, fmt.Sprintf("%d  %s", i+1, o.label()))
		}
		return choices
	}
	for i, c := range q.field().choices {
		choices = append(choices, fmt.Sprintf("%d  %s", i+1, strings.TrimSuffix(OneLine(c.name+": "+c.about), ": ")))
	}
	return choices
}

// prompt is the topic and the choices, as lines.
func (q question) prompt() string {
	return strings.TrimSpace(q.topic() + "\n" + strings.Join(q.choices(), "\n"))
}

// picks reports whether a digit is a whole answer. A form takes Enter, or a late one would pass over its next field.
func (q question) picks(digit string) bool {
	_, ok := numbered(digit, len(q.options))
	return ok && !q.form
}

// take reads one answer. It returns the reply, or nil if the form has a further field.
func (q *question) take(text string) (*protocol.PermissionAnswer, error) {
	reply := &protocol.PermissionAnswer{PermissionID: q.id}
	text = strings.TrimSpace(text)
	if !q.form {
		i, ok := numbered(text, len(q.options))
		if !ok {
			return nil, fmt.Errorf("answer with a number from 1 to %d", len(q.options))
		}
		reply.OptionID = q.options[i].ID
		return reply, nil
	}
	if text == "/skip" {
		reply.OptionID = protocol.OptionSkip
		return reply, nil
	}
	given := answers{}
	maps.Copy(given, q.given)
	if err := q.field().fill(given, text); err != nil {
		return nil, err
	}
	if q.at+1 < len(q.fields) {
		q.at, q.given = q.at+1, given
		return nil, nil
	}
	delete(given, "") // of a form without fields
	reply.Answers = encode(given)
	return reply, nil
}
