// Package jsonrpc is the JSON-RPC connection between all of Baton's processes, and
// to agents. Both ends may call and serve. Package protocol has what they say.
package jsonrpc
