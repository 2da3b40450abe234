package store

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"baton/daemon/durable"
)

const (
	// diskReserve, or a tenth of a small disk, is kept free of parked pages, so
	// that accounts and moves can still be written.
	diskReserve = 256 << 20
	// healRoom is what must be writable before a server is started again.
	healRoom = 2 << 20
)

var errBroken = errors.New("the relay cannot write to its disk: its operator must make room or repair it")

// embedded is a NATS server in this process. It has no port, and syncs every write.
type embedded struct {
	dir    string
	log    *slog.Logger
	statfs func(string, *syscall.Statfs_t) error
	server atomic.Pointer[server.Server]
	broken atomic.Bool
}

func embed(dir string, log *slog.Logger) (*embedded, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	e := &embedded{dir: dir, log: log, statfs: syscall.Statfs}
	if err := e.start(); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *embedded) start() error {
	s, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: e.dir, SyncAlways: true,
		// The default is a share of what was free at start-up, and refuses every stream alike.
		JetStreamMaxStore: 1 << 60, JetStreamMaxMemory: 1 << 30,
	})
	if err != nil {
		return err
	}
	s.SetLogger(serverLog{e.log}, false, false)
	s.Start()
	e.server.Store(s)
	if !s.JetStreamEnabled() || !s.ReadyForConnections(time.Minute) {
		e.stop()
		return fmt.Errorf("the store in %s did not start: check that its disk is writable and not full", e.dir)
	}
	return nil
}

func (e *embedded) stop() {
	s := e.server.Load()
	s.Shutdown()
	s.WaitForShutdown()
}

// InProcessConn connects to whichever server runs now.
func (e *embedded) InProcessConn() (net.Conn, error) { return e.server.Load().InProcessConn() }

// heal reports whether the server is well. After one failed write JetStream takes
// no more until it is restarted, which heal does once the disk works again.
func (e *embedded) heal() bool {
	if !e.broken.Load() {
		fault := e.fault()
		if fault == "" {
			return true
		}
		e.broken.Store(true)
		e.log.Error("the store cannot write, and goes on once its disk has room", "dir", e.dir, "error", fault)
	}
	probe := filepath.Join(e.dir, "probe")
	if errors.Join(durable.MkdirAll(e.dir), durable.WriteFile(probe, make([]byte, healRoom)), os.Remove(probe)) != nil {
		return false
	}
	e.stop()
	if err := e.start(); err != nil {
		e.log.Error("cannot restart the store", "error", err)
		return false
	}
	e.log.Info("the store has been restarted")
	e.broken.Store(false)
	return true
}

// fault goes by the streams alone. The rest of the server's health check has a
// deadline of 1 ms, which a busy machine misses.
func (e *embedded) fault() string {
	s := e.server.Load()
	if !s.JetStreamEnabled() {
		return "JetStream has shut down"
	}
	if _, err := os.Stat(filepath.Join(e.dir, server.JetStreamStoreDir)); errors.Is(err, os.ErrNotExist) {
		return "its files have been deleted" // the server would go on with those that it has open
	}
	for _, problem := range s.Healthz(&server.HealthzOptions{Details: true}).Errors {
		if problem.Type == server.HealthzErrorStream {
			return problem.Error
		}
	}
	return ""
}

// room is how many more bytes may be parked on the disk. With no embedded server there is no disk to ask.
func (e *embedded) room() (bytes int64, known bool) {
	var disk syscall.Statfs_t
	if e == nil || e.statfs(e.dir, &disk) != nil {
		return 0, false
	}
	block := int64(disk.Bsize) //nolint:unconvert // its type differs between systems
	free, reserve := int64(disk.Bavail)*block, min(diskReserve, int64(disk.Blocks)*block/10)
	return max(free-reserve, 0), true
}

// checkRoom refuses to park size more bytes on a disk that is nearly full.
func (e *embedded) checkRoom(size int64) error {
	if room, known := e.room(); known && size > room {
		return fmt.Errorf("%w: its disk has room for %d more bytes, and %d are needed", ErrFull, room, size)
	}
	return nil
}

// serverLog passes on what the embedded server finds wrong.
type serverLog struct{ log *slog.Logger }

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}

func (l serverLog) Warnf(f string, a ...any)  { l.log.Warn("store", "message", fmt.Sprintf(f, a...)) }
func (l serverLog) Errorf(f string, a ...any) { l.log.Error("store", "message", fmt.Sprintf(f, a...)) }
func (l serverLog) Fatalf(f string, a ...any) { l.Errorf(f, a...) }
