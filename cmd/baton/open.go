package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/cmd/baton/internal/wrapper"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

func newOpenCommand(a *app) *cobra.Command {
	var interrupt bool
	cmd := &cobra.Command{
		Use:   "open [CHAT]",
		Short: "Go on with a chat in its agent's own UI",
		Long: `Bring a chat to this machine if it is elsewhere, and resume it in its folder in
the UI of Claude Code, Codex, Gemini or OpenCode. A running turn ends first,
unless you pass --interrupt.

With no CHAT, choose among the newest chats of all machines, also those that were
begun in an agent's own CLI. With --json, or into a pipe, no UI starts: it prints
that list, or brings the chat here and prints the command that resumes it.`,
		Example: `  baton open
  baton open docs
  baton open cloud:fix --interrupt`,
		RunE: a.withHome(func(ctx context.Context, args []string) (err error) {
			s, chat := seat{app: a}, strings.Join(args, "")
			if chat == "" {
				if chat, err = s.choose(ctx); chat == "" {
					return err
				}
			}
			return s.stay(ctx, s.open(chat, interrupt))
		}),
	}
	cmd.Flags().BoolVar(&interrupt, "interrupt", false, "cut the running turn, and continue it in the UI")
	return cmd
}

func (s seat) hasTerminal() bool { return !s.json && isTerminal(s.stdin) && isTerminal(s.stdout) }

// open brings a chat here, and has the daemon keep it for the UI that starts next.
func (s seat) open(key string, interrupt bool) scene {
	return func(ctx context.Context) (next scene, _ error) {
		chat, err := s.findAtRest(ctx, key)
		if err != nil {
			return nil, err
		}
		if !wrapper.HasUI(chat.Family) {
			return nil, withHint(fmt.Errorf("%s is a chat of %q, which has no UI that Baton knows", chat.Name, chat.Harness),
				"use `baton attach %s`", link.JoinChat(chat.Machine, chat.Name))
		}
		if _, err := wrapper.Find(s.fleet.Home, chat.Family, ""); err != nil && s.hasTerminal() { // before the chat moves
			return nil, withExit(exitNoProgram, err)
		}
		if chat.Machine != "" {
			err = s.bringHere(ctx, chat, interrupt)
		} else if !interrupt && (chat.Status == protocol.StatusRunning || chat.Status == protocol.StatusWaiting) {
			s.sayf("%s is %s. It opens when that turn has ended, or at once with --interrupt.", chat.Name, terminal.State(chat.Summary))
		}
		if err != nil {
			return nil, err
		}
		d, err := s.reach(ctx, "")
		if err != nil {
			return nil, err
		}
		defer func() {
			if next == nil {
				d.Close()
			}
		}()
		opened, err := protocol.UIOpen.Call(ctx, d, protocol.UIOpenParams{SessionID: chat.SessionID, Interrupt: interrupt})
		if err != nil {
			return nil, err
		}
		return s.resume(d.Client, opened)
	}
}

func (s seat) resume(daemon *client.Client, opened protocol.UIOpened) (scene, error) {
	if !s.hasTerminal() {
		if opened.UI = false; opened.Resume == nil {
			opened.Resume = []string{opened.Family}
		}
		return nil, s.result(opened, func() { s.printf("%s && %s", shellWords("cd", opened.Cwd), shellWords(opened.Resume...)) })
	}
	program, err := wrapper.Find(s.fleet.Home, opened.Family, opened.Harness)
	if err != nil {
		return nil, err
	}
	args, continues := program.Resuming(opened, s.options)
	if waiting := opened.Queued; waiting > 1 || waiting == 1 && !continues {
		s.sayf("Its queue waits until you quit the UI: see `baton queue %s`.", opened.Name)
	}
	return s.runUI(program, wrapper.Start{Args: args, Dir: opened.Cwd, Daemon: daemon}), nil
}

// findAtRest is find, but waits for the end of a move that has the chat.
func (s seat) findAtRest(ctx context.Context, key string) (fleet.Chat, error) {
	chat, err := s.find(ctx, key)
	if err == nil && chat.Move != nil {
		s.sayf("%s is %s. It opens when that move has ended: see `baton moves`.", chat.Name, terminal.State(chat.Summary))
	}
	for err == nil && chat.Move != nil {
		wait.For(ctx, pollTime) // if ctx has ended, find says so
		chat, err = s.find(ctx, link.JoinChat(chat.Machine, chat.SessionID))
	}
	return chat, err
}

// find returns a chat as its holder has it. One that this machine does not know
// may have been begun in an agent's own CLI, or have always been elsewhere.
func (s seat) find(ctx context.Context, key string) (chat fleet.Chat, _ error) {
	d, id, unknown := s.fleet.Follow(ctx, key)
	if unknown == nil {
		defer d.Close()
		detail, err := d.Chat(ctx, id)
		return fleet.Chat{Summary: detail.Summary, Machine: d.Machine}, err
	} else if !client.IsNoChat(unknown) {
		return chat, unknown
	}
	err := s.useChat(ctx, key, func(d fleet.Daemon, key string) error {
		found, err := findUnadopted(ctx, d.Client, key)
		if found.ID != "" {
			chat, err = adoptToMove(ctx, s.app, d.Client, found, "")
			chat.Machine = d.Machine
		}
		return err
	})
	if machine, _ := link.SplitChat(key); err != nil || chat.SessionID != "" {
		return chat, err
	} else if machine != "" {
		return chat, unknown
	}
	found, _, err := fleet.Survey(ctx, s.fleet, false, func(ctx context.Context, d fleet.Daemon) ([]fleet.Chat, error) {
		if detail, err := d.Chat(ctx, key); err == nil && detail.MovedTo == nil {
			return []fleet.Chat{{Summary: detail.Summary, Machine: d.Machine}}, nil
		}
		return nil, nil
	})
	switch {
	case err != nil || len(found) == 0:
		return chat, cmp.Or(err, unknown)
	case len(found) > 1:
		return chat, fmt.Errorf("%q is both on %s and on %s: put the machine in front, as in %[2]s:%[1]s", key, found[0].Machine, found[1].Machine)
	}
	return found[0], nil
}

func (s seat) bringHere(ctx context.Context, chat fleet.Chat, interrupt bool) error {
	return s.useLink(ctx, func(l *link.Client) error {
		f := newFollower(s.app)
		f.stdout, f.json = s.stderr, false // the move is not the result
		r, err := l.Order(ctx, link.OrderParams{
			Chat: link.JoinChat(chat.Machine, chat.SessionID), To: trust.Here, Interrupt: interrupt,
		})
		if err == nil {
			r, err = f.seeThrough(ctx, l, r)
		}
		if r.Resume = nil; err == nil {
			err = f.tell(ctx, r, true)
		}
		if err == nil && r.State != move.Landed {
			err = withHint(errors.New(r.Name+" has not arrived yet"), "see `baton moves`")
		}
		return err
	})
}

// A choice is a chat that `baton open` offers.
type choice struct {
	Chat      string `json:"chat"` // as the command takes it
	Machine   string `json:"machine,omitempty"`
	Name      string `json:"name,omitempty"` // it has none until it is adopted
	Harness   string `json:"harness"`
	State     string `json:"state"`
	Title     string `json:"title"`
	Cwd       string `json:"cwd"`
	UpdatedAt int64  `json:"updatedAt"`
}

// maxChoices fit a small window.
const maxChoices = 20

func choicesOn(ctx context.Context, d fleet.Daemon) (choices []choice, _ error) {
	chats, err := d.Chats(ctx)
	if err != nil {
		return nil, err
	}
	// Asking OpenCode may take longer than a survey waits, and a store that cannot be read must not hide the chats.
	patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	theirs, _ := protocol.Adoptable.Call(patient, d, protocol.AdoptableParams{Recent: maxChoices})
	for _, c := range chats {
		if c.MovedTo == nil && wrapper.HasUI(c.Family) {
			title := *cmp.Or(c.Title, new(string))
			choices = append(choices, choice{d.Key(c.SessionID), d.Machine, c.Name, c.Harness, terminal.State(c), title, c.Cwd, c.UpdatedAt})
		}
	}
	for _, c := range theirs {
		choices = append(choices, choice{d.Key(c.ID), d.Machine, "", c.Harness, "not adopted", c.Title, c.Cwd, c.UpdatedAt})
	}
	return choices, nil
}

// choose lists the newest chats, and returns the one that the person picks, if any.
func (s seat) choose(ctx context.Context) (chat string, _ error) {
	columns := func(number, chat, agent, state, updated, title string) []string {
		const narrow = 80
		if width := widthOf(s.stdout); width > 0 && width < narrow {
			return []string{number, chat, updated, title}
		}
		return []string{number, chat, agent, state, updated, title}
	}
	var offered []choice
	err := survey(ctx, s.app, false, choicesOn, func(all []choice, _ []fleet.Absence) error {
		slices.SortStableFunc(all, func(a, b choice) int { return cmp.Compare(b.UpdatedAt, a.UpdatedAt) })
		offered = all[:min(len(all), maxChoices)]
		return list(s.voice, offered, "No chats yet. Start one with `baton claude` or `baton codex`.",
			columns("#", "CHAT", "AGENT", "STATE", "UPDATED", "TITLE"), func(c choice) []string {
				_, id := link.SplitChat(c.Chat)
				name := link.JoinChat(c.Machine, cmp.Or(c.Name, id[:min(len(id), 13)])) // Codex's ids begin with the time
				return columns(strconv.Itoa(slices.Index(offered, c)+1), name, c.Harness, c.State, ago(time.UnixMilli(c.UpdatedAt)), c.Title)
			})
	})
	if err != nil || len(offered) == 0 || !s.hasTerminal() {
		return "", err
	}
	for {
		s.promptf("Open which? [1] ")
		line, err := s.readOneLine(ctx)
		if err != nil {
			s.sayf("")
			return "", ctx.Err()
		}
		if n, err := strconv.Atoi(cmp.Or(strings.TrimSpace(line), "1")); err == nil && n >= 1 && n <= len(offered) {
			return offered[n-1].Chat, nil
		}
		s.sayf("Type a number from 1 to %d, or Ctrl-C.", len(offered))
	}
}

// readOneLine leaves no reader behind that would take keys from the UI.
func (s seat) readOneLine(ctx context.Context) (string, error) {
	lines := make(chan string, 1)
	go func() {
		defer close(lines)
		if line, err := bufio.NewReader(s.stdin).ReadString('\n'); err == nil {
			lines <- line
		}
	}()
	select {
	case line, ok := <-lines:
		if ok {
			return line, nil
		}
	case <-ctx.Done():
	}
	return "", errors.New("no answer")
}
