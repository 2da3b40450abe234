package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

// pickNamed finds the chats that the person named, each once. It adopts those of an agent's
// own CLI, under the given name if there is one, but only when it has found them all.
func pickNamed(ctx context.Context, a *app, keys []string, name string) (chats []fleet.Chat, err error) {
	daemons := map[string]fleet.Daemon{}
	var unadopted []protocol.AgentChat
	for _, key := range keys {
		machine, key := link.SplitChat(key)
		d, reached := daemons[machine]
		if !reached {
			if d, err = a.reach(ctx, machine); err != nil {
				return nil, err
			}
			defer d.Close()
			daemons[machine] = d
		}
		chat, err := d.Chat(ctx, key)
		if client.IsNoChat(err) && machine == "" {
			found, failed := findUnadopted(ctx, d.Client, key)
			if err = cmp.Or(failed, err); failed == nil && found.ID != "" {
				unadopted = append(slices.DeleteFunc(unadopted, func(c protocol.AgentChat) bool { return c == found }), found)
				continue
			}
		}
		if err != nil {
			return nil, err
		} else if !slices.ContainsFunc(chats, func(c fleet.Chat) bool { return c.SessionID == chat.SessionID }) {
			chats = append(chats, fleet.Chat{Summary: chat.Summary, Machine: d.Machine})
		}
	}
	for _, found := range unadopted {
		chat, err := adoptToMove(ctx, a, daemons[""].Client, found, name)
		if err != nil {
			return nil, err
		}
		chats = append(chats, chat)
	}
	return chats, nil
}

// minAdoptPrefix keeps a misspelt chat name from adopting something.
const minAdoptPrefix = 8

// findUnadopted returns the chat of an agent's own CLI that has such an id or, in
// this folder, such a title. It is zero if there is none.
func findUnadopted(ctx context.Context, c *client.Client, key string) (none protocol.AgentChat, err error) {
	var found []protocol.AgentChat
	if len(key) >= minAdoptPrefix {
		found, err = protocol.Adoptable.Call(ctx, c, protocol.AdoptableParams{ID: key})
	}
	if err == nil && len(found) == 0 {
		found, err = adoptableHere(ctx, c)
		found = slices.DeleteFunc(found, func(chat protocol.AgentChat) bool { return !protocol.TitleFits(chat.Title, key) })
	}
	switch {
	case err != nil || len(found) == 0:
		return none, err
	case len(found) > 1:
		return none, fmt.Errorf("%d chats match %q: give more of the id, which `baton adopt` lists", len(found), key)
	}
	return found[0], nil
}

func adoptToMove(ctx context.Context, a *app, c *client.Client, found protocol.AgentChat, name string) (fleet.Chat, error) {
	chat, err := protocol.Adopt.Call(ctx, c, protocol.AdoptParams{Harness: found.Harness, AgentSessionID: found.ID, Cwd: found.Cwd, Name: name})
	if err == nil {
		a.sayf("Adopted it as %s.", chat.Name)
	}
	return fleet.Chat{Summary: chat}, err
}

// pickLatest finds this folder's latest chat, and says which that is. One that has left
// counts too, so that a repeated command does not go on to the chat before.
func pickLatest(ctx context.Context, a *app, name string) (latest fleet.Chat, err error) {
	d, err := a.reach(ctx, "")
	if err != nil {
		return latest, err
	}
	defer d.Close()
	here, noFolder := os.Stat(".")
	chats, noChats := d.Chats(ctx)
	unadopted, err := adoptableHere(ctx, d.Client)
	if err = cmp.Or(noFolder, noChats, err); err != nil {
		return latest, err
	}
	if i := slices.IndexFunc(chats, func(c protocol.Summary) bool { // the latest is first
		folder, err := os.Stat(c.Cwd)
		return err == nil && os.SameFile(folder, here)
	}); i >= 0 {
		latest.Summary = chats[i]
	}
	say := func(what, title string, at int64) {
		a.sayf("This folder's latest chat is %s, from %s: %q.", what, ago(time.UnixMilli(at)), terminal.OneLine(title))
	}
	if len(unadopted) > 0 {
		if found := slices.MaxFunc(unadopted, func(a, b protocol.AgentChat) int {
			return cmp.Compare(a.UpdatedAt, b.UpdatedAt)
		}); found.UpdatedAt > latest.UpdatedAt {
			say("one of "+found.Harness+"'s own", found.Title, found.UpdatedAt)
			return adoptToMove(ctx, a, d.Client, found, name)
		}
	}
	if latest.SessionID == "" {
		return latest, withHint(withExit(exitNotFound, errors.New("no chat works in this folder")),
			"name one that `baton ls` lists, or run this in a chat's folder")
	}
	say(latest.Name, *cmp.Or(latest.Title, new(string)), latest.UpdatedAt)
	return latest, nil
}

// pickHere returns those that match of this machine's chats, and of the ones that have left it.
func pickHere(ctx context.Context, a *app, match func(protocol.Summary) bool) (chats []fleet.Chat, _ error) {
	d, err := a.reach(ctx, "")
	if err != nil {
		return nil, err
	}
	defer d.Close()
	for params := (protocol.SessionsParams{Cleared: true}); ; {
		page, err := protocol.Sessions.Call(ctx, d, params)
		for _, chat := range page.Sessions {
			if match(chat) {
				chats = append(chats, fleet.Chat{Summary: chat})
			}
		}
		if params.Cursor = page.NextCursor; err != nil || params.Cursor == "" {
			return chats, err
		}
	}
}

// hasLeft reports whether a chat went from this machine to another.
func hasLeft(chat protocol.Summary) bool { return protocol.PlaceOf(chat.MovedTo).Machine != "" }
