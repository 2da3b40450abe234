// Package client talks to a Baton daemon over its socket, and knows where a
// machine keeps that socket and how to start what serves it.
//
// A [Client] has methods for the common jobs. It is also a [protocol.Caller],
// so every other method of the wire is one call:
//
//	summary, err := protocol.Rename.Call(ctx, c, protocol.RenameParams{SessionID: "docs", NewName: "manual"})
//
// Wherever a method takes a chat, that is an id, a name, or a unique prefix of either.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// Options say who is calling. All are optional.
type Options struct {
	// Name and Version are recorded with each prompt. The default name is "baton".
	Name, Version string
	// PersonKey is the raw key of a daemon that was started with one. Without
	// it, such a daemon lets the client allow nothing.
	PersonKey []byte
}

// A Client is one connection to a daemon. It is safe for concurrent use.
type Client struct {
	conn     *jsonrpc.Conn
	greeted  chan struct{} // closed once greeting and refusal are set
	greeting protocol.InitializeResult
	refusal  error

	mu        sync.Mutex
	listeners []*func(jsonrpc.Message) // replaced, never changed in place
}

// Dial connects to the daemon that serves socket.
func Dial(ctx context.Context, socket string, options Options) (*Client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	return New(ctx, conn, options)
}

// New greets the daemon at the other end of stream. The client owns stream
// from here on, and closes it if the greeting fails.
func New(ctx context.Context, stream io.ReadWriteCloser, options Options) (*Client, error) {
	c := Start(stream, options)
	if err := c.Greeted(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Start is [New] without the wait for the daemon's answer, so that over a slow path the first calls
// share its round trip. With a person key, none may be made before [Client.Greeted] has returned.
func Start(stream io.ReadWriteCloser, options Options) *Client {
	c := &Client{greeted: make(chan struct{})}
	c.conn = jsonrpc.NewConn(jsonrpc.Lines(stream), jsonrpc.Options{Notified: c.notified})
	ctx := context.Background() // each wait ends with the connection
	answer, err := c.conn.Start(ctx, string(protocol.Initialize), protocol.InitializeParams{
		ProtocolVersion: 1,
		ClientInfo:      protocol.Program{Name: cmp.Or(options.Name, "baton"), Version: options.Version},
	})
	go func() {
		defer close(c.greeted)
		if c.refusal = err; err == nil {
			c.refusal = answer(ctx, &c.greeting)
		}
		if daemon := &c.greeting.Meta.Acpmux; c.refusal == nil && options.PersonKey != nil && !daemon.Person && daemon.PersonChallenge != nil {
			proved, err := protocol.PersonProve.Call(ctx, c, protocol.ProveParams{Proof: daemon.PersonChallenge.Proof(options.PersonKey)})
			daemon.Person, c.refusal = proved.Person, err
		}
	}()
	return c
}

// Greeted waits for the daemon's answer to the greeting.
func (c *Client) Greeted(ctx context.Context) (err error) {
	select {
	case <-c.greeted:
		err = c.refusal
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("greet the daemon: %w", err)
	}
	return nil
}

// Greeting is the daemon's answer to initialize.
func (c *Client) Greeting() protocol.InitializeResult {
	<-c.greeted
	return c.greeting
}

// Version is the daemon's version.
func (c *Client) Version() string { return c.Greeting().Meta.Acpmux.Version }

// Has reports whether the daemon announced a feature, such as [protocol.FeatureLink].
func (c *Client) Has(feature string) bool {
	return slices.Contains(c.Greeting().Meta.Acpmux.Features, feature)
}

// IsPerson reports whether the daemon lets this connection allow permission
// requests and answer offers.
func (c *Client) IsPerson() bool { return c.Greeting().Meta.Acpmux.Person }

// Call implements [protocol.Caller].
func (c *Client) Call(ctx context.Context, method string, params, result any) error {
	return typed(c.conn.Call(ctx, method, params, result))
}

// typed gives an error of a plain acpmux daemon the data that Baton's would carry.
// Its wire has the kind only in the message, which nothing else may parse.
func typed(err error) error {
	e, answered := errors.AsType[*protocol.Error](err)
	data := protocol.Data(err)
	if !answered || data.Refusal != "" || data.Reason == protocol.ReasonNoChat {
		return err
	}
	if rest, ok := strings.CutPrefix(e.Message, "transfer."); ok {
		kind, _, _ := strings.Cut(rest, ": ")
		data.Refusal = protocol.Refusal(kind)
		return e.With(data)
	} else if key, ok := strings.CutPrefix(e.Message, "no session matches"); ok && e.Code == protocol.CodeNotFound {
		return e.With(protocol.ErrorData{Reason: protocol.ReasonNoChat, SessionID: strings.Trim(key, ` "`)})
	}
	return err
}

// Conn is the connection underneath, for calls that must be sent in order and
// to learn when it ends.
func (c *Client) Conn() *jsonrpc.Conn { return c.conn }

// Listen passes every notification to hear, in order, until stop is called.
// Replies wait while hear runs, so it must not call the daemon.
func (c *Client) Listen(hear func(jsonrpc.Message)) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(slices.Clone(c.listeners), &hear)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.listeners = slices.DeleteFunc(slices.Clone(c.listeners), func(l *func(jsonrpc.Message)) bool { return l == &hear })
	}
}

func (c *Client) notified(m jsonrpc.Message) {
	c.mu.Lock()
	listeners := c.listeners
	c.mu.Unlock()
	for _, hear := range listeners {
		(*hear)(m)
	}
}

// Close ends the connection. Turns that it started run on.
func (c *Client) Close() error {
	err := c.conn.Close()
	<-c.conn.Done()
	<-c.greeted
	return err
}
