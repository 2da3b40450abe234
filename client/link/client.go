package link

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"baton/client"
	"baton/client/link/internal/account"
	"baton/client/link/internal/mover"
	"baton/client/move"
	"baton/client/offer"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A Client is a connection to a link's socket.
type Client struct {
	// Progress, if set, is given a sentence now and then while a call waits for a machine to wake.
	Progress func(string)

	conn    *jsonrpc.Conn
	wakes   singleflight.Group
	unwoken sync.Map // a WakeError, by the machine's name
}

// NewClient returns a client of the link at the other end of socket, which it then owns.
func NewClient(socket io.ReadWriteCloser) *Client {
	return &Client{conn: jsonrpc.NewConn(jsonrpc.Lines(socket), jsonrpc.Options{})}
}

// Close ends the connection. Moves go on.
func (c *Client) Close() error { return c.conn.Close() }

// Status describes a link.
type Status struct {
	Version   string     `json:"version"`
	PID       int        `json:"pid"`
	Relay     string     `json:"relay"` // empty until the machine has joined
	Account   trust.Hash `json:"account,omitzero"`
	Name      string     `json:"name"`
	Role      trust.Role `json:"role"`
	Connected bool       `json:"connected"`
	Moving    int        `json:"moving"` // moves that have not ended
	Problem   string     `json:"problem,omitempty"`
}

// Status describes the link.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return statusMethod.Call(ctx, c.conn, protocol.Empty{})
}

// ClockSkew is how far this machine's clock is ahead of the relay's, to a second or two.
func (c *Client) ClockSkew(ctx context.Context) (time.Duration, error) {
	return clockMethod.Call(ctx, c.conn, protocol.Empty{})
}

// Stop ends the link's process. Its moves go on when it next runs.
func (c *Client) Stop(ctx context.Context) error {
	_, err := stopMethod.Call(ctx, c.conn, protocol.Empty{})
	return err
}

// News returns, once, each change to the account's roster.
func (c *Client) News(ctx context.Context) ([]string, error) {
	return newsMethod.Call(ctx, c.conn, protocol.Empty{})
}

// JoinParams say which relay to join, and as what.
type JoinParams struct {
	URL  string `json:"url"`
	Code string `json:"code"` // as it was typed
	Name string `json:"name,omitempty"`
	// CA is the PEM text of authorities to trust for this relay, besides the system's.
	CA string `json:"ca,omitempty"`
	// User and Password are for basic authentication in front of the relay.
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	// Proxy is the URL of a proxy, which a link that joins through it keeps to until it stops.
	Proxy string `json:"proxy,omitempty"`
	// DefaultName is for a machine that is given no name, and has none.
	DefaultName string `json:"defaultName,omitempty"`
}

// Join pairs the machine, and returns once it is connected.
func (c *Client) Join(ctx context.Context, p JoinParams) (Status, error) {
	return joinMethod.Call(ctx, c.conn, p)
}

// An Invitation lets one machine join the account.
type Invitation struct {
	Code      string     `json:"code"`
	URL       string     `json:"url"`
	Role      trust.Role `json:"role"`
	ExpiresAt int64      `json:"expiresAt,omitempty"` // a standing code does not expire
}

// Invite makes a code. The link must be online when it is used.
func (c *Client) Invite(ctx context.Context, role trust.Role) (Invitation, error) {
	return inviteMethod.Call(ctx, c.conn, inviteParams{role})
}

// A Machine is a member of the account.
type Machine struct {
	Name   string     `json:"name"`
	Role   trust.Role `json:"role"`
	Online bool       `json:"online"`
	Here   bool       `json:"here,omitempty"`
}

// Machines lists the account's machines.
func (c *Client) Machines(ctx context.Context) ([]Machine, error) {
	return machinesMethod.Call(ctx, c.conn, machinesParams{})
}

// Members is [Client.Machines] without asking the relay which are online.
func (c *Client) Members(ctx context.Context) ([]Machine, error) {
	return machinesMethod.Call(ctx, c.conn, machinesParams{Unasked: true})
}

// Remove takes a machine out of the account for good.
func (c *Client) Remove(ctx context.Context, name string) (Machine, error) {
	return removeMethod.Call(ctx, c.conn, named{name})
}

// Rename gives a machine another name.
func (c *Client) Rename(ctx context.Context, from, to string) (Machine, error) {
	return renameMethod.Call(ctx, c.conn, renameParams{from, to})
}

// OrderParams say which chat to move, where, and how.
type OrderParams struct {
	Chat        string `json:"chat"` // with "MACHINE:" in front for another machine
	To          string `json:"to"`
	Cwd         string `json:"cwd,omitempty"` // on the target
	Name        string `json:"name,omitempty"`
	Interrupt   bool   `json:"interrupt,omitempty"`
	NoWorkspace bool   `json:"noWorkspace,omitempty"`
	// Include has gitignore patterns for the ignored files, or those of a plain folder, that travel.
	Include []string `json:"include,omitempty"`
	// Setup is a command that runs in the chat's folder there before its queue. Nil is the remembered one.
	Setup *string `json:"setup,omitempty"`
	// Remember stores Include, on top of the remembered patterns, and Setup for the chat's repository.
	Remember bool `json:"remember,omitempty"`
	// Party is the same in the orders of chats that leave one machine together. Each checkout then travels once.
	Party Party `json:"party,omitzero"`
	// Away is only passed on to the report.
	Away bool `json:"away,omitempty"`
	// SendDraft queues the chat's draft once the move holds its queue back.
	// If the chat is given back, that prompt runs where it is.
	SendDraft bool `json:"sendDraft,omitempty"`
}

// A Party has a random id, and the ids of its chats.
type Party = mover.Party

// CheckTarget says whether an order could name this machine as its target.
func (c *Client) CheckTarget(ctx context.Context, name string) error {
	_, err := Awake(ctx, c, func() (protocol.Empty, error) { return targetMethod.Call(ctx, c.conn, named{name}) })
	return err
}

// Order starts a move, which goes on whether or not anybody watches. ctx ends only the
// wait for a machine to wake: nothing but the order's answer tells which move to cancel.
func (c *Client) Order(ctx context.Context, p OrderParams) (move.Report, error) {
	return Awake(ctx, c, func() (move.Report, error) { return orderMethod.Call(context.WithoutCancel(ctx), c.conn, p) })
}

// Watch waits until a move differs from seen, and returns it as it is then.
func (c *Client) Watch(ctx context.Context, seen move.Report) (move.Report, error) {
	return watchMethod.Call(ctx, c.conn, seen)
}

// Moves lists the moves of the last 30 days, newest first.
func (c *Client) Moves(ctx context.Context) ([]move.Report, error) {
	return movesMethod.Call(ctx, c.conn, protocol.Empty{})
}

// CancelParams name a move by a prefix of its id, or by its chat.
type CancelParams struct {
	Move string `json:"move"`
	// Force takes a released chat back without the target's word, with its queue held.
	Force bool `json:"force,omitempty"`
	// IfUnreleased lets a released move go on.
	IfUnreleased bool `json:"ifUnreleased,omitempty"`
}

// Cancel gives a chat back. If the move is released, it only asks for that, and
// the report has not ended.
func (c *Client) Cancel(ctx context.Context, p CancelParams) (move.Report, error) {
	return Awake(ctx, c, func() (move.Report, error) { return cancelMethod.Call(ctx, c.conn, p) })
}

// IsNotFound reports whether err says that there is no such machine or move.
func IsNotFound(err error) bool { return protocol.Data(err).Reason == reasonNotFound }

// IsOffline reports whether err says that a machine is not connected to the relay.
func IsOffline(err error) bool {
	reason := protocol.Data(err).Reason
	return reason == relayproto.ReasonOffline || reason == reasonStopped
}

const reasonNotFound = "link.not_found"

func notFound(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeNotFound, format, args...).With(protocol.ErrorData{Reason: reasonNotFound})
}

// Accept starts a chat that an agent on another machine offered, on that machine.
// With asDraft it is [offer.Prepare].
func (c *Client) Accept(ctx context.Context, machine string, o offer.Open, asDraft bool) (protocol.Summary, error) {
	return acceptMethod.Call(ctx, c.conn, acceptParams{machine, o, asDraft})
}

// Joined reports whether a home has ever joined a relay, without asking its link.
func Joined(home client.Home) bool {
	_, err := os.Stat(filepath.Join(stateDir(home), account.FileName))
	return err == nil
}

// StandbyParams say which chat to keep ready, and where.
type StandbyParams struct {
	Chat string `json:"chat"`
	On   string `json:"on"`
	Cwd  string `json:"cwd,omitempty"` // on that machine
	Off  bool   `json:"off,omitempty"`
	// Wait answers when the copy has ended, and not once the target has agreed to it.
	Wait bool `json:"wait,omitempty"`
}

// Standby starts, refreshes or ends a standby. A new one that is refused is not kept.
func (c *Client) Standby(ctx context.Context, p StandbyParams) (move.Standby, error) {
	return standbyMethod.Call(ctx, c.conn, p)
}

// Standbys lists the standbys of this machine's chats.
func (c *Client) Standbys(ctx context.Context) ([]move.Standby, error) {
	return standbysMethod.Call(ctx, c.conn, protocol.Empty{})
}

// Sweep clears the folders of moves that have ended or were abandoned, and lists all moves' folders.
func (c *Client) Sweep(ctx context.Context, dryRun bool) ([]protocol.Leftover, error) {
	return sweepMethod.Call(ctx, c.conn, sweepParams{dryRun})
}
