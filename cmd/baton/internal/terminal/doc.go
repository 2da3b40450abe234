// Package terminal shows a chat to a person and takes their answers: the live
// view of [Attach], and the single turn of [Send].
//
//	attach, follow      one chat, across lost connections and moves; commands, setting
//	transcript          its events as words: tool, diff, question, form
//	place, text         a chat's state in words; text made safe to show
//	plain, typesetter   those words for a pipe, and for a terminal
//	lines, send         the ways of a pipe, and of one turn
//	screen              the way of a terminal: frame, keys, composer, menu, source, submit, image, move
//
// An agent's words are untrusted. Nothing of them reaches the screen but
// through [Harmless] or [OneLine].
package terminal
