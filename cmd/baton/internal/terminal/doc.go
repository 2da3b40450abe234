// Package terminal shows a chat to a person and takes their answers: the live
// view of [Attach], and the single turn of [Send].
//
// An agent's words are untrusted. Nothing of them reaches the screen but
// through [Harmless] or [OneLine].
package terminal
