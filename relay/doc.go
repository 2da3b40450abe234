// Package relay owns the hosted service: it pairs machines, holds their
// connections, drives each move to its end, and parks sealed passes for targets
// that are offline. It holds no key that opens a chat, and decides nothing about
// who owns one.
//
// A relay is one or more nodes. They keep all state in [store.Store], and reach
// each other's machines through [cluster.Router].
//
//	The process     relay.go, options.go, data.go, tls.go, drain.go; node.go has what all parts share
//	Strangers       public.go routes them, gate.go and handshake.go limit them, join.go pairs them
//	A connection    session.go, login.go, calls.go, roster.go; registry.go has all of this node's
//	Its machine     member.go, with orders.go and standby.go, serves what it calls
//	A move          driver.go retries, attempt.go chooses the two ends, tracker.go reports,
//	                window.go bounds memory, storetarget.go parks, storesource.go delivers
//	Between nodes   signal.go sends news, sweep.go makes up for lost news, wake.go starts cloud machines
//	The operator    admin.go routes to [operator.Server] and the dashboard; monitor.go, metrics.go, gauges.go, clients.go
//
// # Lock order
//
// A lock is taken only after those to its left. The other locks are leaves.
//
//	session.reviewing, registry.mu
//	driverSet.mu, session.mu
//	driverSet.mu, driver.mu
//	tracker.saveMu, tracker.mu
//	window.mu, pageBudget.mu
//
// Only session.reviewing, localAccount.quotaMu and tracker.saveMu are held while the store is called.
package relay
