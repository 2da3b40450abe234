package chat

import (
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// servers are the MCP servers that a client has asked the chat's agent to use. They name programs
// of this machine and hold secrets, so they are kept in memory alone, and no bundle has them.
type servers struct {
	chat    *Chat
	given   []agent.MCPServer
	changed bool // since the agent last started
}

// take has the servers that a call lists, if it has a list, replace the earlier ones.
func (s *servers) take(r *Call) error {
	list := gjson.GetBytes(r.Request.Params, "mcpServers")
	if list.Type == gjson.Null {
		return nil
	}
	var given []agent.MCPServer
	for _, server := range list.Array() {
		name := server.Get("name").Str
		if !list.IsArray() || !server.IsObject() || name == "" || name == offerServer {
			return protocol.Invalidf("mcpServers must be a list of objects, each with a name other than %q", offerServer)
		}
		given = append(given, agent.MCPServer{Name: name, Given: json.RawMessage(server.Raw)})
	}
	s.chat.mu.Lock()
	defer s.chat.mu.Unlock()
	if mayGiveServers(r) && !slices.Equal(rawjson.Must(given), rawjson.Must(s.given)) {
		s.given, s.changed = given, true
	}
	return nil
}

// mayGiveServers is true only for the person here, since a server runs without asking.
func mayGiveServers(r *Call) bool { return r.Client.IsPerson() && !r.Client.IsRemote() }

// noteIgnored tells of servers that [servers.take] did not take.
func (s *servers) noteIgnored(r *Call) {
	if !mayGiveServers(r) && gjson.GetBytes(r.Request.Params, "mcpServers.0").Exists() {
		s.chat.mu.Lock()
		defer s.chat.mu.Unlock()
		s.noteLocked("The MCP servers of %s are left out: only the person, on this machine, may give the agent any.", r.Client.Label())
	}
}

func (s *servers) noteLocked(format, name string) {
	if c := s.chat; c.mutableLocked() == nil {
		c.home.Warn("cannot log a note", c.appendLocked(chatlog.Notice(format, name)))
	}
}

// forRunLocked returns those that a starting agent can reach.
func (s *servers) forRunLocked(r *run) []agent.MCPServer {
	usable := []agent.MCPServer{}
	for _, server := range s.given {
		if r.hello.CanUse(server) {
			usable = append(usable, server)
		} else {
			s.noteLocked("The MCP server %.80q is left out: the agent does not support its transport.", server.Name)
		}
	}
	s.changed = false
	return usable
}

// withoutServers returns a message to an agent as the log may have it: of a client's servers, only the names.
func withoutServers(message []byte) []byte {
	params := gjson.GetBytes(message, "params")
	list := params.Get("mcpServers")
	if !list.Exists() {
		return message
	}
	var kept [][]byte
	for _, server := range list.Array() {
		if name := server.Get("name").Str; name == offerServer {
			kept = append(kept, []byte(server.Raw))
		} else {
			kept = append(kept, rawjson.With([]byte("{}"), "name", rawjson.Must(name)))
		}
	}
	return rawjson.With(message, "params", rawjson.With([]byte(params.Raw), "mcpServers", rawjson.Array(nil, kept, nil)))
}
