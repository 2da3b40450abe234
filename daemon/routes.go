package daemon

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A call is a request and who made it.
type call struct {
	*jsonrpc.Request
	client *client
}

// ctx ends when the caller hangs up or the daemon stops.
func (r *call) ctx() context.Context { return r.Conn.Context() }

// sessionKey returns the chat that the params name.
func (r *call) sessionKey() string {
	keys := gjson.GetManyBytes(r.Params, "sessionId", "session", "name")
	return cmp.Or(keys[0].Str, keys[1].Str, keys[2].Str)
}

// awaitRoom holds a large reply back while the caller has not read earlier ones.
func (r *call) awaitRoom() error {
	// Room comes first: a caller that has closed only its writing side still reads the reply.
	if !r.client.pages.TryAcquire(1) {
		if err := r.client.pages.Acquire(r.ctx(), 1); err != nil {
			return err
		}
	}
	r.Defer(func() { r.client.pages.Release(1) })
	return nil
}

func invalid(format string, args ...any) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidParams, format, args...)
}

type handler func(*call) (any, error)

// encoded is a method whose result the daemon assembles from stored JSON.
func encoded[P, R any](m protocol.Method[P, R]) protocol.Method[P, jsonrpc.Encoded] {
	return protocol.Method[P, jsonrpc.Encoded](m)
}

func serve[P, R any](d *Daemon, m protocol.Method[P, R], f func(*call, P) (R, error)) {
	d.methods[string(m)] = func(r *call) (any, error) {
		var params P
		err := r.Decode(&params)
		if _, bad := errors.AsType[base64.CorruptInputError](err); bad {
			return nil, protocol.RefusedData.Errorf("data is not standard padded base64")
		} else if err != nil {
			return nil, err
		}
		return f(r, params)
	}
}

func serveChat[P, R any](d *Daemon, m protocol.Method[P, R], f func(*chat, *call, P) (R, error)) {
	serve(d, m, func(r *call, params P) (result R, err error) {
		c, _, err := d.find(r.sessionKey())
		if err != nil {
			return result, err
		}
		return f(c, r, params)
	})
}

func (d *Daemon) route() {
	d.methods = map[string]handler{}
	serve(d, protocol.Initialize, d.initialize)
	serve(d, protocol.PersonProve, d.provePerson)
	serve(d, protocol.PersonCheck, d.checkPerson)
	serve(d, protocol.Status, d.status)
	serve(d, protocol.Commands, d.commands)
	serve(d, protocol.Restrict, d.restrict)
	serve(d, protocol.Probe, d.probe)
	serve(d, protocol.Stop, d.stopAfterReply)

	serve(d, protocol.SessionNew, d.newChat)
	serve(d, protocol.Adoptable, d.adoptable)
	serve(d, protocol.Adopt, d.adopt)
	serve(d, protocol.Import, d.importChat)
	serve(d, encoded(protocol.SessionList), d.list)
	serve(d, encoded(protocol.Sessions), d.sessions)
	serve(d, encoded(protocol.Watch), d.watch)
	serveChat(d, protocol.SessionFork, (*chat).fork)
	serveChat(d, protocol.SessionClose, (*chat).close)
	serve(d, protocol.SessionDelete, d.delete)
	serveChat(d, protocol.Kill, (*chat).kill)
	serveChat(d, protocol.Rename, (*chat).rename)
	serve(d, protocol.Info, d.info)
	serveChat(d, protocol.Export, (*chat).export)
	serve(d, protocol.HoldFolder, d.holdFolder)
	serve(d, protocol.Relocate, d.relocate)
	serve(d, protocol.Sweep, d.sweepLeftovers)

	serveChat(d, protocol.SessionLoad, (*chat).replay)
	serveChat(d, protocol.SessionResume, (*chat).replay)
	serveChat(d, encoded(protocol.Events), (*chat).events)
	serveChat(d, encoded(protocol.Attach), (*chat).attach)
	serveChat(d, protocol.Detach, (*chat).detach)

	serveChat(d, encoded(protocol.SessionPrompt), (*chat).prompt)
	serveChat(d, protocol.SessionCancel, (*chat).cancel)
	serveChat(d, protocol.QueueEdit, (*chat).editQueue)
	serveChat(d, protocol.QueueRemove, (*chat).removeQueued)
	serveChat(d, protocol.DraftGet, (*chat).getDraft)
	serveChat(d, protocol.DraftSet, (*chat).setDraft)

	serveChat(d, protocol.SessionSetMode, (*chat).setMode)
	serveChat(d, protocol.SessionSetModel, (*chat).setModel)
	serveChat(d, protocol.SessionSetOption, (*chat).setOption)
	serveChat(d, protocol.SetPolicy, (*chat).setPolicy)
	serveChat(d, protocol.PermissionRespond, (*chat).answerPermission)
	serveChat(d, protocol.Trust, (*chat).trust)
	d.methods[string(protocol.OfferSession)] = d.offer
	serveChat(d, protocol.OfferRespond, (*chat).answerOffer)

	serveChat(d, protocol.TransferPrepare, (*chat).prepare)
	serveChat(d, protocol.TransferBegin, (*chat).begin)
	serve(d, protocol.TransferRead, d.read)
	serve(d, protocol.TransferCommit, d.commit)
	serve(d, protocol.TransferAbort, d.abort)
	serve(d, protocol.TransferReceive, d.receive)
	serve(d, protocol.TransferWrite, d.write)
	serve(d, protocol.TransferStage, d.stage)
	serve(d, protocol.TransferFinish, d.finish)
	serve(d, protocol.TransferForget, d.forget)
	serve(d, protocol.TransferOutcome, d.outcome)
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

func (d *Daemon) extensions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.methods)), func(method string) bool { return method[0] != '_' })
}

func (cl *client) handle(ctx context.Context, request *jsonrpc.Request) (any, error) {
	r := &call{request, cl}
	if err := cl.admit(r.Method); err != nil {
		return nil, err
	}
	if handle, ok := cl.daemon.methods[r.Method]; ok {
		return handle(r)
	}
	if r.sessionKey() == "" || strings.HasPrefix(r.Method, "_acpmux/") || strings.HasPrefix(r.Method, "_baton/") {
		return jsonrpc.Mux(nil).Handle(ctx, request)
	}
	c, err := cl.daemon.chats.resolve(r.sessionKey())
	if err != nil {
		return nil, err
	}
	return c.passOn(r)
}

func (d *Daemon) status(*call, protocol.Empty) (protocol.DaemonStatus, error) {
	status := protocol.DaemonStatus{
		Version: d.options.Version, PID: os.Getpid(), Socket: d.options.Socket, Home: d.options.Home,
		UserHome: d.userHome(), Roots: []string{}, Harnesses: []string{}, Chats: len(d.chats.snapshot()),
	}
	if cfg, err := d.config(); err != nil {
		status.ConfigError = err.Error()
	} else {
		status.Roots, status.Harnesses = cfg.Roots, cfg.Names()
	}
	for _, c := range d.chats.loaded() {
		if c.summary().Turn != nil {
			status.Running++
		}
	}
	return status, nil
}

func (d *Daemon) stopAfterReply(r *call, _ protocol.Empty) (protocol.Empty, error) {
	r.Defer(func() {
		ctx, cancel := context.WithTimeout(d.ctx, time.Second)
		defer cancel()
		_ = r.Conn.Flush(ctx) // a caller that does not read cannot keep the daemon up
		d.stop()
	})
	return protocol.Empty{}, nil
}
