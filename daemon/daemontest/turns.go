package daemontest

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// Turns is what a log says of its prompts, by their ids.
type Turns struct {
	Started   map[string]int
	Completed map[string]bool
	Continued int // turns that were cut, and then continued
}

// JudgeTurns reads the log of a chat in which nobody cancelled a turn. It fails
// unless each cut turn has a continuation that quotes its prompt, and that starts
// before any prompt which waited at the cut.
func JudgeTurns(log []byte) (Turns, error) {
	type cut struct {
		seq   int64
		quote string
	}
	turns := Turns{Started: map[string]int{}, Completed: map[string]bool{}}
	queuedAt, texts, quotes := map[string]int64{}, map[string]string{}, map[string]string{}
	owed := map[string]cut{} // by the id of the continuation
	for line := range strings.Lines(string(log)) {
		seq, msg := gjson.Get(line, "seq").Int(), gjson.Get(line, "msg")
		switch id := msg.Get("promptId").Str; gjson.Get(line, "kind").Str {
		case protocol.KindQueued:
			queuedAt[id], texts[id] = seq, msg.Get("text").Str
		case protocol.KindUserMessage:
			texts[id] = msg.Get("text").Str
		case protocol.KindTurnStarted:
			turns.Started[id]++
			if c, ok := owed[id]; ok {
				quotes[id] = c.quote
				delete(owed, id)
				turns.Continued++
				continue
			}
			first, _, _ := strings.Cut(texts[id], "\n")
			quotes[id] = "\n> " + first + "\n"
			for continuation, c := range owed {
				if at, queued := queuedAt[id]; queued && at < c.seq {
					return turns, fmt.Errorf("overtaken: %s started before %s", id, continuation)
				}
			}
		case protocol.KindTurnResult:
			status := protocol.TurnStatus(msg.Get("status").Str)
			turns.Completed[id] = status == protocol.TurnCompleted
			if status != protocol.TurnCancelled {
				continue
			}
			continuation := "continue-" + msg.Get("turnId").Str
			if !strings.Contains(texts[continuation]+"\n", quotes[id]) {
				return turns, fmt.Errorf("dropped: %s was cut, and no continuation quotes it", id)
			}
			owed[continuation] = cut{seq, quotes[id]}
		}
	}
	return turns, nil
}
