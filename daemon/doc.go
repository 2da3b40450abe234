// Package daemon is the process that hosts chats. It starts and stops, serves the
// acpmux protocol on a unix socket, and knows who the person is. It never touches
// the network.
//
// # Map
//
// Start with routes.go, which names the function behind every method.
//
//	daemon     start, recovery, stop      authority  who is the person
//	client     one connection             remote     what another machine may call
//	methods    the daemon's own           moves      the way into package transfer
//	idle       stopping when nothing needs it
//	overview   status, harnesses and models, as acpmux's commands ask for them
//
// The work is done under internal, where each package imports only from later ones:
//
//	transfer   a move out or in, and how each ended
//	ui         the agents' own UIs that wrappers run
//	registry   all chats: list, find, make, remove
//	chat       one chat: queue, turn, permissions, readers, its agent
//	setup      an order's set-up command
//	harness    the agents of this machine, and their policies
//	home       the folders, goroutines and slow locks that all share
//	bundle, chatlog, agentstore, agent, person, proc, folder, rawjson
//
// # Locks
//
// Locks are taken in the order of that list, with [home.Home.LockChat] between those
// of transfer and of registry. A client's mutex comes last. Each package says more.
package daemon
