// Package protocol owns the acpmux wire: its methods, types and errors. It
// imports nothing else of Baton.
//
// A [Method] ties a name to its params and result, for caller and server alike:
//
//	detail, err := protocol.Info.Call(ctx, conn, protocol.SessionRef{SessionID: "docs"})
//
// Times on the wire are Unix milliseconds. Readers ignore unknown fields.
package protocol
