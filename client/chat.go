package client

import (
	"context"
	"encoding/json"
	"fmt"

	"baton/daemon/protocol"
)

// NewChat starts an agent in the folder cwd, which must be absolute.
func (c *Client) NewChat(ctx context.Context, cwd string, options protocol.NewOptions) (protocol.Summary, error) {
	result, err := protocol.SessionNew.Call(ctx, c, protocol.NewParams{
		Cwd:        cwd,
		MCPServers: []json.RawMessage{},
		Meta:       protocol.Meta[protocol.NewOptions]{Acpmux: options},
	})
	return result.Meta.Acpmux, err
}

// Chats lists every chat, most recently updated first.
func (c *Client) Chats(ctx context.Context) ([]protocol.Summary, error) {
	chats := []protocol.Summary{}
	for cursor := ""; ; {
		page, err := protocol.Sessions.Call(ctx, c, protocol.SessionsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		chats = append(chats, page.Sessions...)
		cursor = page.NextCursor
		if cursor == "" {
			return chats, nil
		}
	}
}

// Chat describes one chat.
func (c *Client) Chat(ctx context.Context, chat string) (protocol.Detail, error) {
	return protocol.Info.Call(ctx, c, protocol.SessionRef{SessionID: chat})
}

// Delete ends a chat's agent and removes the chat for good.
func (c *Client) Delete(ctx context.Context, chat string) error {
	_, err := protocol.SessionDelete.Call(ctx, c, protocol.SessionRef{SessionID: chat})
	return err
}

// Draft returns the chat's unsent text.
func (c *Client) Draft(ctx context.Context, chat string) (string, error) {
	result, err := protocol.DraftGet.Call(ctx, c, protocol.SessionRef{SessionID: chat})
	if result.Draft == nil {
		return "", err
	}
	return *result.Draft, err
}

// SetDraft keeps unsent text with the chat. Blank text clears it.
func (c *Client) SetDraft(ctx context.Context, chat, text string) error {
	_, err := protocol.DraftSet.Call(ctx, c, protocol.DraftParams{SessionID: chat, Text: text})
	return err
}

// A NoChatError says that no chat has the given id or name.
type NoChatError struct{ key string }

func (e NoChatError) Error() string { return fmt.Sprintf("no chat matches %q", e.key) }

// AsNoChat decodes a daemon's answer about a chat that it does not have.
func AsNoChat(err error) (NoChatError, bool) {
	data := protocol.Data(err)
	return NoChatError{data.SessionID}, data.Reason == protocol.ReasonNoChat
}

// IsNoChat reports whether err says that no chat has the given id or name.
func IsNoChat(err error) bool {
	_, ok := AsNoChat(err)
	return ok
}

// ShortID is as much of the id of a move or an offer as people are shown, and need to type.
func ShortID(id string) string { return id[:min(len(id), 8)] }
