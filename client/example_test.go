package client_test

import (
	"context"
	"fmt"
	"os"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/daemon/protocol"
)

// open connects to this machine's daemon, and starts it if need be.
func open(ctx context.Context) *client.Client {
	home, err := client.FindHome()
	check(err)
	c, err := home.Open(ctx, client.Options{Name: "example"})
	check(err)
	return c
}

func Example() {
	ctx := context.Background()
	c := open(ctx)
	defer c.Close()

	chat, err := c.NewChat(ctx, os.Getenv("HOME"), protocol.NewOptions{})
	check(err)
	prompt, err := c.Send(ctx, chat.Name, "List the open TODOs")
	check(err)
	fmt.Println("queued:", prompt.Queued)

	result, err := prompt.Wait(ctx)
	check(err)
	fmt.Println("ended with:", result.StopReason)
	// Output:
	// queued: false
	// ended with: end_turn
}

func ExampleClient_Follow() {
	ctx := context.Background()
	c := open(ctx)
	defer c.Close()
	chat, err := c.NewChat(ctx, os.Getenv("HOME"), protocol.NewOptions{})
	check(err)

	feed, err := c.Follow(ctx, protocol.EventsParams{
		SessionID: chat.SessionID, Kinds: protocol.Kinds{"agent_message_chunk", protocol.KindTurnResult},
	})
	check(err)
	defer feed.Stop()
	_, err = c.Send(ctx, chat.SessionID, "/say Hello from the agent")
	check(err)
	for {
		events, err := feed.Next(ctx)
		check(err)
		for _, e := range events {
			if e.Dir == protocol.DirMux {
				return
			}
			fmt.Print(gjson.GetBytes(e.Msg, "params.update.content.text"))
		}
	}
	// Output: Hello from the agent
}

func ExampleClient_Call() {
	ctx := context.Background()
	c := open(ctx)
	defer c.Close()
	chat, err := c.NewChat(ctx, os.Getenv("HOME"), protocol.NewOptions{})
	check(err)

	chat, err = protocol.Rename.Call(ctx, c, protocol.RenameParams{SessionID: chat.SessionID, NewName: "manual-" + chat.SessionID})
	check(err)
	fmt.Println(chat.Name == "manual-"+chat.SessionID)
	// Output: true
}
