package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"baton/client"
	"baton/daemon"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
	"baton/daemon/scripted"
)

// TestMain gives the examples a scratch home. Started as "daemon", the test
// binary is that home's daemon, with the scripted agent as its only one.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "daemon" {
		options := daemon.Options{
			Home: os.Getenv(client.EnvHome), Socket: os.Getenv(client.EnvSocket),
			Env: os.Environ(), Launch: daemontest.InProcess(scripted.Run),
		}
		if err := daemon.Run(context.Background(), options); err != nil {
			fmt.Fprintln(os.Stderr, "baton:", err)
			os.Exit(1)
		}
		return
	}
	dir, err := os.MkdirTemp("", "baton")
	check(err)
	os.Clearenv()
	check(errors.Join(os.Setenv("HOME", dir), os.Setenv(client.EnvHome, dir), os.Setenv("GORACE", "atexit_sleep_ms=0")))
	check(os.WriteFile(filepath.Join(dir, "config.json"), []byte(`{"harnesses": {"scripted": {"argv": ["scripted"]}}}`), 0o600))
	home, err := client.FindHome()
	check(err)

	code := m.Run()
	check(errors.Join(stopDaemon(home), os.RemoveAll(dir), goleak.Find()))
	os.Exit(code)
}

func stopDaemon(home client.Home) error {
	ctx := context.Background()
	c, err := client.Dial(ctx, home.Daemon.Socket, client.Options{})
	if err != nil {
		return nil // none is running
	}
	defer c.Close()
	if _, err := protocol.Stop.Call(ctx, c, protocol.Empty{}); err != nil {
		return err
	}
	return home.AwaitStop(ctx, home.Daemon)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
