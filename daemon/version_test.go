package daemon_test

import (
	"testing"

	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

func TestAnAgentOfALaterProtocolIsRefused(t *testing.T) {
	h := start(t)
	const script = `read -r _; echo '{"id":1,"result":{"protocolVersion":2}}'; read -r _`
	h.Configure(map[string]config.Harness{daemontest.Harness: {Argv: []string{"/bin/sh", "-c", script}}})
	const want = "speaks version 2 of ACP"
	refused(h.peer, protocol.SessionNew, protocol.NewParams{Cwd: h.Project}, want)
	refused(h.peer, protocol.Probe, protocol.ProbeParams{Harness: daemontest.Harness}, want)
}
