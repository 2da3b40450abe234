package daemon

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/transfer"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

func (d *Daemon) route() {
	d.methods = map[string]handler{}
	chats, source, target := d.chats, d.transfers.Source, d.transfers.Target
	serve(d, protocol.Initialize, (*client).initialize)
	serve(d, protocol.PersonProve, (*client).provePerson)
	serve(d, protocol.Restrict, (*client).restrict)
	serve(d, protocol.PersonCheck, plain(d.checkPerson))
	serve(d, protocol.Status, plain(d.status))
	serve(d, protocol.MuxStatus, plain(d.muxStatus))
	serve(d, protocol.Harnesses, plain(d.listHarnesses))
	serve(d, protocol.Models, plain(d.listModels))
	serve(d, protocol.Commands, plain(d.commands))
	serve(d, protocol.Probe, called(d.probe))
	serve(d, protocol.NotifySettings, plain(d.notifySettings))
	serve(d, protocol.StopIfIdle, (*client).stopIfIdle)
	serve(d, protocol.Stop, called(d.stopAfterReply))

	serve(d, protocol.SessionNew, called(chats.NewChat))
	serve(d, protocol.Adoptable, called(chats.Adoptable))
	serve(d, protocol.Adopt, called(chats.Adopt))
	serve(d, encoded(protocol.SessionList), large(called(chats.List)))
	serve(d, encoded(protocol.Sessions), large(called(chats.Sessions)))
	serve(d, encoded(protocol.Watch), large(called(chats.Watch)))
	serve(d, protocol.Info, called(chats.Info))
	serve(d, protocol.Wait, called(chats.Wait))
	serve(d, protocol.SessionFork, on(whole, chats.Fork))
	serve(d, protocol.Rename, on(whole, chats.Rename))
	serve(d, protocol.Kill, on(whole, chats.Kill))
	serve(d, protocol.SessionDelete, called(chats.Delete))
	serve(d, protocol.HoldFolder, called(chats.HoldFolder))
	serve(d, protocol.Relocate, called(chats.Relocate))
	serve(d, protocol.Sweep, called(chats.Sweep))

	serve(d, protocol.SessionClose, on(whole, (*chat.Chat).Close))
	serve(d, protocol.DraftGet, on(whole, (*chat.Chat).Draft))
	serve(d, protocol.DraftSet, on(whole, (*chat.Chat).SetDraft))
	serve(d, protocol.Files, on(whole, d.files))
	serve(d, protocol.OfferRespond, on(whole, d.answerOffer))
	d.methods[string(protocol.OfferSession)] = (*client).offer
	serve(d, protocol.SessionLoad, on(readers, (*chat.Readers).Load))
	serve(d, protocol.SessionResume, on(readers, (*chat.Readers).Resume))
	serve(d, protocol.History, large(on(readers, (*chat.Readers).History)))
	serve(d, encoded(protocol.Events), large(on(readers, (*chat.Readers).Events)))
	serve(d, encoded(protocol.Attach), large(on(readers, (*chat.Readers).Attach)))
	serve(d, protocol.Detach, on(readers, (*chat.Readers).Detach))
	serve(d, encoded(protocol.SessionPrompt), on(queue, (*chat.Queue).Prompt))
	serve(d, protocol.SessionCancel, on(queue, (*chat.Queue).Cancel))
	serve(d, protocol.QueueEdit, on(queue, (*chat.Queue).Edit))
	serve(d, protocol.QueueRemove, on(queue, (*chat.Queue).Remove))
	serve(d, protocol.SessionSetMode, on(runner, (*chat.Runner).SetMode))
	serve(d, protocol.SessionSetModel, on(runner, (*chat.Runner).SetModel))
	serve(d, protocol.SessionSetOption, on(runner, (*chat.Runner).SetOption))
	serve(d, protocol.SetPolicy, on(permissions, (*chat.Permissions).SetPolicy))
	serve(d, protocol.PermissionRespond, on(permissions, (*chat.Permissions).Answer))
	serve(d, protocol.Trust, on(memory, (*chat.Memory).Trust))

	serve(d, protocol.UIOpen, on(whole, d.uis.Open))
	serve(d, protocol.UIStarted, called(d.uis.Started))
	serve(d, protocol.UIStay, called(d.uis.Stay))
	serve(d, protocol.UIHook, (*client).hook)

	serve(d, protocol.Export, on(movable, source.SaveBundle))
	serve(d, protocol.TransferPrepare, on(movable, source.Prepare))
	serve(d, protocol.TransferBegin, (*client).begin)
	serve(d, protocol.TransferRead, large(plain(source.Read)))
	serve(d, protocol.TransferCommit, plain(source.Commit))
	serve(d, protocol.TransferAbort, plain(source.Abort))
	serve(d, protocol.Import, called(d.importChat))
	serve(d, protocol.TransferReceive, plain(d.receive))
	serve(d, protocol.TransferWrite, plain(target.Write))
	serve(d, protocol.TransferStage, plain(target.Stage))
	serve(d, protocol.TransferExpect, plain(target.Expect))
	serve(d, protocol.TransferFinish, called(d.finish))
	serve(d, protocol.TransferRevive, plain(target.Revive))
	serve(d, protocol.TransferForget, plain(target.Forget))
	serve(d, protocol.TransferOutcome, plain(d.transfers.Outcome))
}

// ordered names the methods that a client may pipeline and expect in order.
func ordered(method string) bool {
	switch method {
	case string(protocol.Initialize), string(protocol.PersonProve), string(protocol.SessionPrompt), string(protocol.SessionCancel),
		string(protocol.QueueEdit), string(protocol.QueueRemove), string(protocol.DraftSet), string(protocol.TransferWrite):
		return true
	}
	return false
}

// cancellable leaves out the extensions, several of which hold something until the connection ends.
func cancellable(method string) bool { return !isExtension(method) || method == string(protocol.Wait) }

func isExtension(method string) bool {
	return strings.HasPrefix(method, "_acpmux/") || strings.HasPrefix(method, "_baton/")
}

func (d *Daemon) extensions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.methods)), func(method string) bool { return method[0] != '_' })
}

func (cl *client) handle(ctx context.Context, request *jsonrpc.Request) (any, error) {
	r := &chat.Call{Request: request, Client: cl}
	if err := cl.admit(r.Request.Method); err != nil {
		return nil, err
	}
	if handle, ok := cl.daemon.methods[r.Request.Method]; ok {
		return handle(cl, r)
	}
	if r.SessionKey() == "" || isExtension(r.Request.Method) {
		return jsonrpc.Mux(nil).Handle(ctx, request)
	}
	c, err := cl.daemon.chats.Resolve(r.SessionKey())
	if err != nil {
		return nil, err
	}
	return c.Runner.PassOn(r)
}

type handler func(*client, *chat.Call) (any, error)

// A method serves decoded params. The functions below make one of what the parts of the daemon offer.
type method[P, R any] func(*client, *chat.Call, P) (R, error)

func serve[P, R any](d *Daemon, m protocol.Method[P, R], f method[P, R]) {
	d.methods[string(m)] = func(cl *client, r *chat.Call) (any, error) {
		var params P
		err := r.Request.Decode(&params)
		if _, bad := errors.AsType[base64.CorruptInputError](err); bad {
			return nil, protocol.RefusedData.Errorf("data is not standard padded base64")
		} else if err != nil {
			return nil, err
		}
		return f(cl, r, params)
	}
}

// encoded is a method whose result the daemon assembles from stored JSON.
func encoded[P, R any](m protocol.Method[P, R]) protocol.Method[P, jsonrpc.Encoded] {
	return protocol.Method[P, jsonrpc.Encoded](m)
}

// plain is for a function that needs only the params.
func plain[P, R any](f func(P) (R, error)) method[P, R] {
	return func(_ *client, _ *chat.Call, p P) (R, error) { return f(p) }
}

// called is for one that needs the call too.
func called[P, R any](f func(*chat.Call, P) (R, error)) method[P, R] {
	return func(_ *client, r *chat.Call, p P) (R, error) { return f(r, p) }
}

// on is for one that works on a part of the chat that the params name.
func on[T, P, R any](part func(*chat.Chat) T, f func(T, *chat.Call, P) (R, error)) method[P, R] {
	return func(cl *client, r *chat.Call, p P) (none R, err error) {
		c, err := cl.daemon.chats.Find(r.SessionKey())
		if err != nil {
			return none, err
		}
		return f(part(c), r, p)
	}
}

func whole(c *chat.Chat) *chat.Chat              { return c }
func movable(c *chat.Chat) transfer.Chat         { return c }
func readers(c *chat.Chat) *chat.Readers         { return &c.Readers }
func queue(c *chat.Chat) *chat.Queue             { return &c.Queue }
func runner(c *chat.Chat) *chat.Runner           { return &c.Runner }
func permissions(c *chat.Chat) *chat.Permissions { return &c.Permissions }
func memory(c *chat.Chat) *chat.Memory           { return &c.Memory }

// large is for a method whose replies may be large.
func large[P, R any](f method[P, R]) method[P, R] {
	return func(cl *client, r *chat.Call, p P) (none R, err error) {
		if err := cl.awaitRoom(r); err != nil {
			return none, err
		}
		return f(cl, r, p)
	}
}
