package client_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"baton/client"
	"baton/daemon/daemontest"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newChat(t *testing.T, d *daemontest.Daemon) (*client.Client, string) {
	c, err := client.Dial(t.Context(), d.Socket, client.Options{})
	must(t, err)
	t.Cleanup(func() { c.Close() })
	chat, err := c.NewChat(t.Context(), d.Project, protocol.NewOptions{})
	must(t, err)
	return c, chat.SessionID
}

func TestFeedLosesNothingWhenItsReaderIsSlow(t *testing.T) {
	// Blocking the connection makes the daemon drop events; otherwise the feed does.
	for name, block := range map[string]bool{"slow reader": false, "slow connection": true} {
		t.Run(name, func(t *testing.T) {
			ctx, d := t.Context(), daemontest.Start(t)
			reader, _ := newChat(t, d)
			writer, chat := newChat(t, d)
			feed, err := reader.Follow(ctx, protocol.EventsParams{SessionID: chat, Kinds: protocol.Kinds{protocol.KindsAll}})
			must(t, err)
			written, lagged := make(chan struct{}), make(chan struct{}, 100)
			defer reader.Listen(func(m jsonrpc.Message) {
				if m.Method == protocol.NotifyLagged {
					lagged <- struct{}{}
				} else if block {
					<-written
				}
			})()

			prompt, err := writer.Send(ctx, chat, strings.Repeat("/big 400000\n/stream 200\n", 15))
			must(t, err)
			_, err = prompt.Wait(ctx)
			close(written)
			must(t, err)
			if block {
				<-lagged
			}
			head, err := feed.Head(ctx)
			must(t, err)
			for want := feed.LastSeq + 1; want <= head; {
				events, err := feed.Next(ctx)
				must(t, err)
				for _, e := range events {
					if e.Seq != want || e.SessionID != chat {
						t.Fatalf("got seq %d of %s, want %d", e.Seq, e.SessionID, want)
					}
					want++
				}
			}
			d.Stop()
			for err == nil {
				_, err = feed.Next(ctx)
			}
			if !errors.Is(err, protocol.ErrClosed) {
				t.Errorf("the feed ended with %v", err)
			}
		})
	}
}

func TestSendTellsARefusalFromAFailedTurn(t *testing.T) {
	c, chat := newChat(t, daemontest.Start(t))
	if _, err := c.Send(t.Context(), "nobody", "hello"); !client.IsNoChat(err) {
		t.Errorf("to no chat: %v", err)
	}
	prompt, err := c.Send(t.Context(), chat, "/fail no credit")
	must(t, err)
	if _, err := prompt.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), "no credit") {
		t.Errorf("the turn ended with %v", err)
	}
}

func TestPersonKey(t *testing.T) {
	key := slices.Repeat([]byte{7}, 32)
	d := daemontest.Start(t, func(d *daemontest.Daemon) { d.Options.PersonKey = key })
	for _, key := range [][]byte{nil, key} {
		c, err := client.Dial(t.Context(), d.Socket, client.Options{PersonKey: key})
		must(t, err)
		if c.IsPerson() != (key != nil) {
			t.Errorf("with the key %x, IsPerson is %v", key, c.IsPerson())
		}
		c.Close()
	}
	_, wrongKey := client.Dial(t.Context(), d.Socket, client.Options{PersonKey: key[1:]})
	if protocol.Data(wrongKey).Reason != protocol.ReasonProofRefused {
		t.Errorf("with a wrong key: %v", wrongKey)
	}
}

func scratchHome(t *testing.T, name string) client.Home {
	home, err := client.HomeAt(filepath.Join(t.TempDir(), name))
	must(t, err)
	t.Cleanup(func() { must(t, stopDaemon(home)) })
	return home
}

func TestConnectStartsOneDetachedDaemon(t *testing.T) {
	home := scratchHome(t, strings.Repeat("too long for a socket ", 6))
	pids := make([]int, 8)
	var callers sync.WaitGroup
	for i := range pids {
		callers.Go(func() {
			conn, err := home.Connect(t.Context(), home.Daemon)
			if err == nil {
				defer conn.Close()
				pids[i], err = unixsock.PeerPID(conn.(*net.UnixConn))
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if group, err := syscall.Getpgid(pids[0]); err != nil || group != pids[0] || slices.Min(pids) != slices.Max(pids) {
		t.Errorf("the callers reached %v, in the group %d: %v", pids, group, err)
	}
	if info, err := os.Stat(home.Daemon.Log); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the log: %v, %v", info, err)
	}
}

func TestConnectWaitsForADaemonThatIsStopping(t *testing.T) {
	home := scratchHome(t, "home")
	must(t, os.Mkdir(home.Dir, 0o700))
	lock, err := unixsock.Lock(filepath.Join(home.Dir, "daemon.lock"))
	must(t, err)
	time.AfterFunc(time.Second, func() { lock.Close() }) // a daemon that starts sooner exits
	conn, err := home.Connect(t.Context(), home.Daemon)
	must(t, err)
	conn.Close()
}

func TestConnectShowsOnlyThisStartsError(t *testing.T) {
	home := scratchHome(t, "home")
	home.Executable = filepath.Join(t.TempDir(), "baton")
	for _, words := range []string{"the first fault", "the second fault"} {
		must(t, os.WriteFile(home.Executable, []byte("#!/bin/sh\necho starting; echo baton: "+words+" >&2; exit 1"), 0o700))
		if _, err := home.Connect(context.Background(), home.Link); err == nil || err.Error() != "the link did not start: "+words {
			t.Errorf("got %v", err)
		}
	}
}
