// Package daemon owns the process that hosts chats: it runs their agents, keeps
// their logs and queues, and serves the acpmux protocol on a unix socket,
// including both sides of a move. It never touches the network.
//
// # Map
//
// Start with routes.go, which names the function behind every method.
//
//	The process   daemon (start, recovery, stop), home (its folders), registry and
//	              catalog (chats, opened on first use), names, list, keyed (slow locks)
//	A connection  client, routes, authority (who is the person), remote (what
//	              another machine may call)
//	A chat        chat (its state), create, adopt, lifecycle, summary, draft, offer,
//	              records, stall (a disk that fails)
//	A prompt      prompt (accept it), queue (what runs next), turn (run it),
//	              continuation (if it is cut), briefing (what the model is told
//	              first), permission (its questions)
//	Its agent     run (one life of it), idle (its end), resume (its memory),
//	              folder (where it works), settings, probe, opencode, recorder (its
//	              traffic into the log)
//	Its own CLI   driver (who has the chat open), catchup (whether the log is behind),
//	              replay (which turns it lacks)
//	Its readers   publish (live), history (pages and replay), rawjson
//	A move out    departure (hold, freeze), snapshot (the bundle), read, settle
//	              (commit, abort), lease, warm (standby), aside (the agent's old copy)
//	A move in     receive, staging (a link's), arrival (checks), install (renames),
//	              trust (memory from a cloud machine)
//	Either way    outcome (how each move ended), export (bundles in folders)
//	Afterwards    relocate (to another folder here), leftovers (what gc clears),
//	              forward (where a cleared chat went)
//
// # State
//
// A chat is its log, from which package chatlog folds the queue, the open turn,
// the offers and the freeze, and its [meta], which holds whatever grants
// authority. A change goes to disk first and to memory second, so a restart
// believes what the running daemon did. Whatever may let a prompt start ends by
// calling [chat.advanceLocked].
//
// # Locks
//
// Locks are taken in this order:
//
//  1. [Daemon.lockArrival], for a move on its way in
//  2. that move's receive: folding, then mu
//  3. [Daemon.lockChat], under which a chat's slow steps take turns, then [Daemon.lockAside]
//  4. the registry's mutex
//  5. [Daemon.answering], the only way to hold the mutexes of two chats
//  6. a chat's mutex
//  7. [Daemon.mu], a client's mutex or a lease's
//
// The first three may be held while an agent stops or files are copied. A chat's
// mutex is held across the flush of its log, which makes a check and its record
// one step, but never while waiting for an agent or a client. A name ending in
// Locked means that the caller holds the receiver's mutex.
package daemon
