// Package transfer is a daemon's two sides of a move. The [Source] exports a chat and
// settles it. The [Target] stages a bundle and imports it. Both see chats only
// through [Chats] and [Chat]. The rules R1 to R9 are in docs/promises.md.
//
// # Map
//
//	Both    transfer (the interfaces, expiry), carrier (all that a link's moves do
//	        differently), outcome (how each move ended), folder (bundles in folders)
//	Source  source (prepare, begin, read), export (one move's bundle), settle (commit,
//	        abort), lease (a carrier that falls silent), sharedstore
//	Target  target (receive, write, stage, finish, forget), staging (one move's folder),
//	        importer (its checks, and the record), install (the renames after that),
//	        expect (programs that start ahead of the chat), revive (a new chat from a copy of one that left)
//
// # Who owns a staging folder
//
// A plain client's is the daemon's alone. A link's changes hands with each call:
//
//   - During receive, finish and forget it is the daemon's, which seeds, cuts, moves
//     and deletes files then.
//   - Between those calls it is the link's, which writes the files. Stage only reads them.
//   - A link gives the folder up by not calling for a week, and the daemon deletes it.
//
// # Locks
//
// Locks are taken in this order:
//
//  1. [Target.lockMove], which makes the calls that decide a move take turns
//  2. a staging's foldMu, then its mu
//  3. [home.Home.LockChat]
//  4. those of the registry and of a chat
//  5. the mutex of the source, the target, the outcomes or a lease
package transfer
