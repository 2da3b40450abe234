package link

import (
	"context"
	"fmt"
	"strings"

	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

const suggestMethod protocol.Method[OrderParams, workspace.Suggestion] = "suggest"

// Suggest says what a chat's repository seems to need, if the order would take it from
// this machine to the cloud and nothing is remembered for it. Otherwise that is zero.
func (c *Client) Suggest(ctx context.Context, p OrderParams) (workspace.Suggestion, error) {
	return suggestMethod.Call(ctx, c.conn, p)
}

func (l *Link) suggest(ctx context.Context, p OrderParams) (none workspace.Suggestion, err error) {
	targets, err := machinesCalled(l.account.Get(), p.To)
	machine, key := SplitChat(p.Chat)
	if err != nil || targets[0].Role != trust.Cloud || machine != "" {
		return none, err
	}
	chat, err := protocol.Info.Call(ctx, l.daemon, protocol.SessionRef{SessionID: key})
	if err != nil || chat.MovedTo != nil {
		return none, err
	}
	host, err := HostOf(ctx, l.daemon)
	if err != nil {
		return none, err
	}
	return host.Suggest(ctx, chat.Cwd)
}

// maxSetup is well below what any system allows for one argument.
const maxSetup = 16 << 10

// needs returns what an order asks for, on top of what this machine remembers for a chat that is on it.
func (l *Link) needs(ctx context.Context, source trust.Machine, chat protocol.Summary, p OrderParams) (n workspace.Needs, err error) {
	switch here := source.Key == l.account.Get().Key; {
	case p.Setup != nil && (len(*p.Setup) > maxSetup || strings.Contains(*p.Setup, "\x00")):
		return n, fmt.Errorf("the set-up command must be text of at most %d KiB: put it in a script, and name that", maxSetup>>10)
	case p.Remember && !here:
		return n, fmt.Errorf("%s is on %s, and --remember is for this machine's repositories: run the command there", chat.Name, source.Name)
	case !here || p.NoWorkspace:
		return n.With(p.Include, p.Setup), nil
	}
	host, err := HostOf(ctx, l.daemon)
	if err == nil {
		n, err = host.Remembered(ctx, chat.Cwd)
	}
	if n = n.With(p.Include, p.Setup); err == nil && p.Remember {
		err = host.Remember(ctx, chat.Cwd, n)
	}
	return n, err
}
