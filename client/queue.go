package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"baton/daemon/protocol"
)

// ResumeQueue lets the chat's held prompts run.
func (c *Client) ResumeQueue(ctx context.Context, chat string) error {
	_, err := protocol.QueueEdit.Call(ctx, c, protocol.QueueEditParams{SessionID: chat, Op: protocol.QueueResume})
	return err
}

// Drop takes prompts off the queue that chat shows, and returns them. which is
// a place counted from 1, a prompt's id, "all", or empty for those that are held.
func (c *Client) Drop(ctx context.Context, chat protocol.Summary, which string) (dropped []protocol.QueueEntry, err error) {
	if len(chat.Queue) == 0 {
		return nil, errors.New("no prompt waits")
	}
	var chosen []protocol.QueueEntry
	for i, entry := range chat.Queue {
		if slices.Contains([]string{"all", entry.PromptID, strconv.Itoa(i + 1)}, which) || which == "" && entry.Held {
			chosen = append(chosen, entry)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("say which prompt to drop: a number from 1 to %d, or all", len(chat.Queue))
	}
	for _, entry := range chosen {
		result, err := protocol.QueueRemove.Call(ctx, c, protocol.QueueRemoveParams{
			SessionID: chat.SessionID, PromptID: entry.PromptID,
		})
		if err != nil {
			return dropped, err
		}
		if result.Removed {
			dropped = append(dropped, entry)
		}
	}
	if len(dropped) == 0 {
		return nil, errors.New("too late: the prompt has left the queue")
	}
	return dropped, nil
}
