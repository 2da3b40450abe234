package daemon

import (
	"slices"

	"baton/daemon/internal/chat"
	"baton/daemon/protocol"
)

// remoteMethods are all that another machine may call.
var remoteMethods = []string{
	string(protocol.Initialize), string(protocol.Status),
	string(protocol.SessionNew), string(protocol.SessionList), string(protocol.Sessions), string(protocol.Watch), string(protocol.Info),
	string(protocol.SessionClose), string(protocol.SessionDelete), string(protocol.Rename),
	string(protocol.Adoptable), string(protocol.Adopt),
	string(protocol.SessionLoad), string(protocol.SessionResume),
	string(protocol.Events), string(protocol.Attach), string(protocol.Detach),
	string(protocol.SessionPrompt), string(protocol.SessionCancel), string(protocol.QueueEdit), string(protocol.QueueRemove),
	string(protocol.DraftGet), string(protocol.DraftSet), string(protocol.Files),
	string(protocol.SessionSetMode), string(protocol.SessionSetModel), string(protocol.SessionSetOption),
	string(protocol.SetPolicy), string(protocol.PermissionRespond), string(protocol.OfferRespond),
}

func (cl *client) restrict(_ *chat.Call, _ protocol.Empty) (protocol.Empty, error) {
	cl.remote.Store(true)
	return protocol.Empty{}, nil
}

// admit keeps another machine to the allow-list. The daemon does this, not the
// link, so that only one parser decides which method a line names.
func (cl *client) admit(method string) error {
	if cl.remote.Load() && !slices.Contains(remoteMethods, method) {
		return protocol.Errorf(protocol.CodeUnknownMethod, "%.80q cannot be called from another machine", method)
	}
	return nil
}

// IsRemote is part of [chat.Client].
func (cl *client) IsRemote() bool { return cl.remote.Load() }
