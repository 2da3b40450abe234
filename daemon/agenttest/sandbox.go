package agenttest

import (
	"fmt"
	"os"
	"strings"
)

const (
	// initName is the argv[0] of the sandbox's first process.
	initName = "agenttest-init"
	// sandboxBin is the only folder on the sandbox's PATH.
	sandboxBin = "/tmp/.agenttest/bin"
	// sandboxHome is the test process's own, empty, home.
	sandboxHome = "/tmp/.agenttest/home"
)

// Sandbox runs the test binary again in new network, mount and process
// namespaces, and exits with its status. It returns only there, where:
//
//   - the one network is loopback;
//   - the environment is empty but for a scratch HOME and a PATH with no agent;
//   - the real home is hidden, so `go build` does not work, and /tmp is private;
//   - every process ends when the tests do.
//
// It also returns at once in any process started there, so the test binary can
// stand in for another program. Call it first in TestMain. It needs Linux, and
// user namespaces unless it runs as root.
func Sandbox() {
	if inSandbox() && os.Getpid() != 1 {
		return
	}
	status, err := sandbox()
	if err != nil {
		fmt.Fprintln(os.Stderr, "agenttest:", err)
		status = 1
	}
	os.Exit(status)
}

// inSandbox does not ask the environment, which tests build from nothing.
func inSandbox() bool {
	cmdline, err := os.ReadFile("/proc/1/cmdline")
	return err == nil && strings.HasPrefix(string(cmdline), initName+"\x00")
}
