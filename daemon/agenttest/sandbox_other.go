//go:build !linux

package agenttest

import "errors"

func sandbox() (int, error) {
	return 0, errors.New("tests with real agents need Linux namespaces: run them on Linux, or without -tags agents")
}
