package chat

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// A replay compares the history that an agent sends as it loads with the chat's
// log, and keeps the turns that the log lacks. Agents give turns no common id, so it
// goes by their text. A turn that was kept is found in the log the next time, so a
// load may be repeated after any crash.
type replay struct {
	client  string // is named as the sender of the prompts that are kept
	logged  []loggedTurn
	unused  map[gist][]int // indexes into logged
	next    int            // follows the latest match
	notices string
	found   bool // a turn that the log lacks

	// The turn that is being replayed.
	messageID string
	prompt    []string
	updates   []protocol.Record
	gist      gist
}

// A gist is how a turn begins and ends.
type gist struct{ prompt, reply string }

type loggedTurn struct {
	gist
	completed bool
	replayed  bool
}

const gistLength = 200

var openingTag = regexp.MustCompile(`^<([a-z_-]+)>`)

// firstLine returns how a prompt begins, after the tagged blocks of a briefing.
func firstLine(prompt string) string {
	prompt = strings.TrimSpace(prompt)
	if tag := openingTag.FindStringSubmatch(prompt); tag != nil {
		if _, rest, _ := strings.Cut(prompt, "</"+tag[1]+">"); strings.TrimSpace(rest) != "" {
			return firstLine(rest)
		}
	}
	line, _, _ := strings.Cut(prompt, "\n")
	return strings.Clone(strings.TrimSpace(chatlog.Clip(line, gistLength)))
}

// addReply leaves out white space, in which a stream and its replay differ.
func (g *gist) addReply(text string) {
	reply := g.reply + strings.Join(strings.Fields(text), "")
	g.reply = reply[max(len(reply)-gistLength, 0):]
}

// newReplay reads the turns that the agent's present session should have.
func newReplay(log chatlog.View, client string) (*replay, error) {
	r := &replay{client: client, unused: map[gist][]int{}}
	for e, err := range log.After(0) {
		switch last := len(r.logged) - 1; {
		case err != nil:
			return nil, err
		case e.Is(protocol.KindUserMessage):
			r.logged = append(r.logged, loggedTurn{gist: gist{prompt: firstLine(e.Msg("text").Str)}})
		case e.Is(protocol.KindResumed) && e.Msg("level").Str == protocol.ResumedRehydrate:
			r.logged = nil
		case e.Is(protocol.KindNotice):
			r.notices += e.Msg("text").Str
		case last < 0:
		case e.Is(protocol.KindTurnResult):
			r.logged[last].completed = e.Msg("status").Str == string(protocol.TurnCompleted)
		case e.Dir == protocol.DirIn && e.Kind == chatlog.KindAgentChunk:
			r.logged[last].addReply(e.Msg("params.update.content.text").Str)
		}
	}
	for i, turn := range r.logged {
		r.unused[turn.gist] = append(r.unused[turn.gist], i)
	}
	return r, nil
}

// add takes the next update. If that ends a turn that the log lacks, it returns the turn's records.
func (r *replay) add(record protocol.Record) (kept []protocol.Record) {
	update := gjson.GetBytes(record.Msg, "params.update")
	content := update.Get("content")
	if record.Kind != chatlog.KindUserChunk {
		if record.Kind == chatlog.KindAgentChunk {
			r.gist.addReply(content.Get("text").Str)
		}
		r.updates = append(r.updates, record)
		return nil
	}
	text := agentstore.Typed(content.Get("text").Str)
	if text == "" && content.Get("type").Str == "text" || content.Get("annotations.audience").Raw == `["assistant"]` {
		return nil // the agent's own words
	}
	if id := update.Get("messageId").Str; id == "" || id != r.messageID {
		kept, r.messageID = r.endTurn(), id
	}
	r.prompt = append(r.prompt, text)
	return kept
}

// endTurn returns the records of the turn so far, unless the log has it.
func (r *replay) endTurn() []protocol.Record {
	prompt, updates, g := r.prompt, r.updates, r.gist
	r.prompt, r.updates, r.gist = nil, nil, gist{}
	text := strings.TrimSpace(strings.Join(prompt, "\n"))
	g.prompt = firstLine(text)
	if prompt == nil {
		return nil
	} else if i := r.find(g); i >= 0 {
		r.logged[i].replayed, r.next = true, i+1
		return nil
	}
	r.found = true
	return slices.Insert(updates, 0, userMessage(protocol.PromptRecord{Text: text, Client: r.client}))
}

// find returns the logged turn that a replayed one is, or -1. One that is not
// exactly the same, such as a cancelled one, must at least come in order.
func (r *replay) find(g gist) int {
	for same := r.unused[g]; len(same) > 0; same = same[1:] {
		if !r.logged[same[0]].replayed {
			r.unused[g] = same[1:]
			return same[0]
		}
	}
	for i := r.next; i < len(r.logged); i++ {
		turn := r.logged[i]
		// Agents put attachments after a prompt's text, and expand commands.
		if !turn.replayed && (turn.prompt != "" && strings.HasPrefix(g.prompt, turn.prompt) || turn.isCommand() && turn.reply == g.reply) {
			return i
		}
	}
	return -1
}

// isCommand reports whether the agent may store other text than the prompt's, or none.
func (t loggedTurn) isCommand() bool { return t.prompt == "" || t.prompt[0] == '/' }

const forkedTranscript = "The agent's transcript has forked, by a rewind or because two programs wrote it at once. " +
	"The model no longer sees what began with %s."

// end returns the last turn if the log lacks it, and a notice of the branches that the model has lost.
func (r *replay) end(w *agentstore.Watch) (records []protocol.Record, err error) {
	var abandoned []string
	if w != nil {
		if abandoned, err = w.Abandoned(r.messageID); err != nil {
			return nil, err
		}
	}
	records = r.endTurn()
	// What precedes the first replayed turn may have been compacted.
	for i := 1; i < len(r.logged); i++ {
		if turn := r.logged[i]; r.logged[i-1].replayed && !turn.replayed && turn.completed && !turn.isCommand() {
			abandoned = append(abandoned, turn.prompt)
		}
	}
	var news []string
	for _, prompt := range abandoned {
		if quoted := fmt.Sprintf("%.60q", firstLine(prompt)); !strings.Contains(r.notices, quoted) && !slices.Contains(news, quoted) {
			news = append(news, quoted)
		}
	}
	if len(news) > 0 {
		records = append(records, chatlog.Notice(forkedTranscript, strings.Join(news, ", or with ")))
	}
	return records, nil
}
