package offer

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"baton/client"
	"baton/daemon/protocol"
)

// EnvSession names the chat on whose behalf the MCP server makes offers.
const EnvSession = "ACPMUX_OFFER_SESSION"

// toolInput is a [protocol.Proposal] as the model is told of it.
type toolInput struct {
	Title    string `json:"title" jsonschema:"What the new chat is for, in at most 80 characters."`
	Prompt   string `json:"prompt" jsonschema:"Its first message, at most 20000 characters. The new chat sees nothing of this one, so give all that it needs."`
	Cwd      string `json:"cwd,omitempty" jsonschema:"The absolute folder to work in. The default is this chat's."`
	Worktree bool   `json:"worktree,omitempty" jsonschema:"Work in a new git worktree of the last commit, so that edits cannot collide with this chat's."`
	Harness  string `json:"harness,omitempty" jsonschema:"The agent to run. The default is this chat's."`
	Model    string `json:"model,omitempty" jsonschema:"The model for that agent."`
}

// NewServer returns the MCP server through which the agent of one chat makes
// offers. It dials socket for each, so it outlives any one connection.
func NewServer(socket, sessionID string, options client.Options) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "cmux-sessions", Version: options.Version}, nil)
	mcp.AddTool(server, &mcp.Tool{
		Name: "offer_session",
		Description: "Offer the user a separate chat for work that can go on in parallel with this one. " +
			"Nothing runs unless they accept. This returns at once: do not wait for their answer, and do not do the offered work here.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)},
		// Without this, Claude Code shows the model only the tool's name.
		Meta: mcp.Meta{"anthropic/alwaysLoad": true},
	}, func(ctx context.Context, _ *mcp.CallToolRequest, input toolInput) (*mcp.CallToolResult, protocol.OfferDecision, error) {
		c, err := client.Dial(ctx, socket, options)
		if err != nil {
			return nil, protocol.OfferDecision{}, err
		}
		defer c.Close()
		made, err := protocol.OfferSession.Call(ctx, c, protocol.OfferParams{SessionID: sessionID, Proposal: protocol.Proposal(input)})
		text := fmt.Sprintf("Offered as %s. The user will accept or dismiss it.", client.ShortID(made.OfferID))
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, made, err
	})
	return server
}
