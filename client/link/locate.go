package link

import (
	"fmt"
	"slices"

	"baton/client"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// A Sighting is one machine's copy of a chat.
type Sighting struct {
	protocol.Detail
	Machine string // empty for this one
	Role    trust.Role
}

// Holds reports whether the copy is that chat itself, and not one that it has left behind.
func (s Sighting) Holds(id string) bool {
	return s.SessionID == id && s.MovedTo == nil && s.Fault == ""
}

// Locate follows a chat wherever it has moved. ask describes a chat on one machine, and
// askAll on each that answers. Beside an error, it returns the last copy that it saw.
func Locate(
	key string, ask func(machine, chat string) (protocol.Detail, error), askAll func(id string) []Sighting,
) (last Sighting, _ error) {
	machine, key := SplitChat(key)
	for hop := range trust.MaxEntries {
		chat, err := ask(machine, key)
		if hop > 0 && (IsNotFound(err) || client.IsNoChat(err)) { // the machine may have another name by now
			if holders := slices.DeleteFunc(askAll(key), func(s Sighting) bool { return !s.Holds(key) }); len(holders) > 0 {
				// A cloud machine may lie, so a personal one is believed first.
				machine = holders[max(slices.IndexFunc(holders, func(s Sighting) bool { return s.Role != trust.Cloud }), 0)].Machine
				chat, err = ask(machine, key)
			} else {
				err = notFound("%s went to %s, and no machine that is online has it: if that one was replaced or lost, "+
					"`baton revive %[1]s` goes on from the copy here", last.Name, machine)
			}
		}
		if err != nil {
			return last, err
		} else if hop > 0 && chat.SessionID != key { // a cloud machine must not pick a chat here by its name
			return last, fmt.Errorf("%s does not have the chat that is said to have moved there: see `baton ls`", machine)
		}
		last = Sighting{Detail: chat, Machine: machine}
		if machine, key = protocol.PlaceOf(chat.MovedTo).Machine, chat.SessionID; machine == "" {
			return last, nil
		}
	}
	return last, fmt.Errorf("each machine says that %s has moved to another: see `baton ls`", last.Name)
}
