// Package chat is one chat: its log, its queue, its agent, and who reads along.
//
// # Map
//
// A [Chat] has the log and the meta. Each of its parts has one job, and the state for it.
//
//	Chat         chat (state, refusals), open (repair after a crash), create, lifecycle,
//	             summary, draft, offer, records (the daemon's own)
//	Queue        prompt (accept one), queue (what runs next)
//	turns        turn (run one), continuation (if it is cut), briefing (what the model is told first)
//	preparation  setup (the order's command, which the queue waits for)
//	servers      servers (a client's MCP servers)
//	Permissions  permission (the agent's questions and forms, and the policy)
//	Runner       run (one life of the agent), idle (its end), resume (give it its session),
//	             settings, recorder (its traffic into the log), replay (which turns the log lacks)
//	Memory       memory (the agent's own files), rival (who else has them open),
//	             catchup (turns from the agent's own CLI), relocate (to another folder)
//	Readers      readers (live), history (pages, turns, replay)
//
// A move takes a chat away through a [Claim], and brings one as an
// [Arrival]. The agent's own UI drives it through a [Loan]. host.go has what a chat needs of the daemon and of a connection.
//
// # State
//
// A chat is its log, from which package chatlog folds the queue, the open turn, the
// offers and the freeze, and its meta, which holds whatever grants authority. A change
// goes to disk first and to memory second, so a restart believes what the running
// daemon did. Whatever may let a prompt start ends by calling [Queue.advanceLocked].
//
// # Locks
//
// Locks are taken in this order:
//
//  1. [home.Home.LockChat], for a slow step, then [home.Home.LockAside]
//  2. [Host.offerMu], the only way to hold the mutexes of two chats
//  3. the chat's mutex, which guards all its parts
//  4. the host's other mutex, or a client's
//
// A chat's mutex is held across the flush of its log, which makes a check and its
// record one step, but never while waiting for an agent or a client. A name ending
// in Locked means that the caller holds it.
package chat
