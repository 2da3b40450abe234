package dashboard

import (
	"fmt"
	"slices"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store"
)

// A Remedy is a command that gets a move or its chat further. Words in capitals are for the
// chat's owner to fill in, since the relay knows no chat's name or folder.
type Remedy struct {
	On      string `json:"on"` // a machine, or none for the relay itself
	Command string `json:"command"`
	Text    string `json:"text"`
}

func wake(machine, why string) Remedy {
	return Remedy{machine, "baton machines", why + " Wake it, and start its link."}
}

// remedies needs no quoting: a roster takes only names that a shell leaves as they are.
func (m Move) remedies(s Storage) []Remedy {
	m.From, m.To = m.source.Name, m.target.Name // a command needs today's names
	if m.Ended != nil {
		return m.endedRemedies(s)
	}
	cancel := Remedy{m.From, "baton cancel " + m.ID, "Give the move up, and get the chat back."}
	force := Remedy{m.From, cancel.Command + " --force",
		"If " + m.To + " is gone for good, take the chat back without its word. The queue is held, since both may have the chat."}
	switch {
	case m.Cause == SourceBarred:
		return []Remedy{m.removeSource()}
	case m.Cause == TargetRemoved && m.Standing == Undecided:
		force.Text = "Take the chat back. No word of " + m.To + " counts any more, so nothing else ends this move."
		return []Remedy{force}
	case m.Cause == TargetRemoved:
		return []Remedy{cancel}
	case m.Cause == Cancelled:
		return []Remedy{wake(m.To, "The chat comes back once "+m.To+" is online."), force}
	case m.Standing == Parked:
		return []Remedy{wake(m.To, "The chat lands once "+m.To+" is online."), force}
	case m.Standing == Moving && m.Phase == move.PhaseWait:
		return []Remedy{m.again(" --interrupt", "To hurry, cut the running turn. It goes on after the move.")}
	case m.Standing == Moving:
		return []Remedy{}
	case m.Cause == Slow:
		return []Remedy{cancel}
	case slices.Contains(m.Offline, m.From):
		return []Remedy{wake(m.From, "The move goes on by itself once "+m.From+" is online."), m.removeSource()}
	case len(m.Offline) > 0:
		return []Remedy{wake(m.To, "The move goes on once "+m.To+" is online, or else the chat is parked."), cancel}
	}
	return []Remedy{{m.From, "baton doctor", "Check its link and its daemon."}, {m.To, "baton doctor", "Check these too."}, cancel}
}

func (m Move) removeSource() Remedy {
	return Remedy{"another personal machine of the account", "baton machines remove " + m.source.Name,
		"If " + m.source.Name + " is gone for good, end the move. Its copy of the chat stays on it."}
}

// tellSource is for a move that has ended without its source hearing of it.
func (m Move) tellSource() Remedy {
	if m.source.Barred {
		return m.removeSource()
	}
	return wake(m.source.Name, "It has not heard how the move ended, so its copy is still frozen.")
}

func (m Move) again(flags, text string) Remedy {
	if m.source.Role == trust.Cloud { // which can order no move
		return Remedy{"a personal machine of the account", "baton move " + m.From + ":CHAT --to " + m.To + flags, text}
	}
	return Remedy{m.From, "baton move CHAT --to " + m.To + flags, text}
}

func (m Move) endedRemedies(s Storage) []Remedy {
	if m.State == store.Abandoned {
		return []Remedy{
			{m.To, "baton ls", "See whether the chat landed."},
			{m.From, "baton cancel " + m.ID + " --force", "If it did not, and the chat is frozen there, take it back."},
			{"the machine that sent the chat to " + m.From, "baton revive CHAT", "If " + m.From + " is lost, go on from the newest copy."},
		}
	}
	again := m.again("", "Then move the chat again.")
	detail := Remedy{m.From, "baton moves", "Read the error, which the relay cannot."}
	direct := wake(m.To, "A move to a machine that is online takes no room on the relay.")
	switch m.Full {
	case store.AccountRoom:
		return []Remedy{direct, raise("--max-parked-bytes", s.AccountBytes+m.Bytes, "Or restart the relay with a larger quota for each account."), again}
	case store.StoreRoom:
		return []Remedy{direct, raise("--max-store-bytes", s.Capacity+m.Bytes, "Or give the relay's disk room, and restart it with a higher limit."), again}
	}
	switch m.Reason {
	case "", move.ReasonCancelled:
		return []Remedy{}
	case move.ReasonForced:
		return []Remedy{
			{m.To, "baton ls", "See whether the chat landed there too."},
			{m.From, "baton queue CHAT resume", "If it did not, let its queue run again."},
		}
	case move.ReasonBusy:
		return []Remedy{{m.From, "baton moves", "See what holds the chat, and let that end."}, again}
	case move.ReasonNoChat:
		return []Remedy{{m.From, "baton ls", "Find the chat's name, and where it is now."}}
	case move.ReasonAgent:
		return []Remedy{{m.To, "baton doctor", "See which agent is missing or signed out."}, again}
	case move.ReasonFolder:
		return []Remedy{m.again(" --cwd DIR", "Name a folder on "+m.To+"."), detail}
	case move.ReasonWorkspace, move.ReasonSize:
		return []Remedy{detail, m.again(" --no-workspace", "Put that right, or move the chat without its files.")}
	case move.ReasonExists:
		return []Remedy{m.again(" --name NAME", "Give the chat another name on "+m.To+"."), detail}
	case move.ReasonSpace:
		return []Remedy{detail, {m.To, "baton gc", "If the disk is the target's, clear what Baton left on it."}, again}
	case move.ReasonUnauthorized:
		return []Remedy{
			{m.From, "baton machines", "Check that both machines are still in the account."},
			{m.To, "baton machines", "Check that the target lists the same."}, again,
		}
	case move.ReasonExpired:
		return []Remedy{{m.From, "date -u", "An order lasts an hour. Check this clock, and that of the machine that gave it."}, again}
	}
	return []Remedy{detail, again}
}

// raise suggests twice what is needed, in whole gibibytes.
func raise(flag string, needed int64, text string) Remedy {
	return Remedy{Command: fmt.Sprintf("baton relay %s %dGiB", flag, (2*needed-1)>>30+1), Text: text + " Keep its other flags."}
}
