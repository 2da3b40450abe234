package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"baton/daemon/durable"
	"baton/daemon/unixsock"
	"baton/daemon/wait"
)

const (
	startTimeout = time.Minute
	startPoll    = time.Millisecond
	// handoverTime is how long a process that is stopping may keep the next one out.
	handoverTime = 10 * time.Second
	maxLogSize   = 8 << 20
	maxLastWords = 4 << 10
)

// ErrNotRunning means that nothing serves a socket.
var ErrNotRunning = errors.New("not running")

// Dial connects to the service if it is running, and otherwise returns [ErrNotRunning].
func (s Service) Dial(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.Socket)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("the %s is %w", s.Name, ErrNotRunning)
	}
	return conn, err
}

// Open returns a client of the home's daemon, which it starts if need be.
func (h Home) Open(ctx context.Context, options Options) (*Client, error) {
	conn, err := h.Connect(ctx, h.Daemon)
	if err != nil {
		return nil, err
	}
	return New(ctx, conn, options)
}

// Connect connects to h.Daemon or h.Link. If the service is not running, it is
// started in the background, where it outlives the caller and its terminal.
// Of several callers at once, one starts it.
func (h Home) Connect(ctx context.Context, s Service) (net.Conn, error) {
	conn, err := s.Dial(ctx)
	if !errors.Is(err, ErrNotRunning) {
		return conn, err
	}
	if err := durable.MkdirAll(h.Dir); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("the %s did not start within %v: see %s",
		s.Name, startTimeout, s.Log))
	defer cancel()

	lock, err := lockWhenFree(ctx, filepath.Join(h.Dir, s.Name+".start"))
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	began := time.Now()
	return retry(ctx, ErrNotRunning, func() (net.Conn, error) {
		conn, err := s.Dial(ctx)
		// A process that is stopping closes its socket before it lets go of the home.
		if errors.Is(err, ErrNotRunning) && (!h.isHeldBy(s) || time.Since(began) > handoverTime) {
			return h.start(ctx, s)
		}
		return conn, err
	})
}

// retry calls try until its error is not the passing one, or ctx ends.
func retry[T any](ctx context.Context, passing error, try func() (T, error)) (none T, _ error) {
	for {
		if result, err := try(); !errors.Is(err, passing) {
			return result, err
		}
		if !wait.For(ctx, startPoll) {
			return none, context.Cause(ctx)
		}
	}
}

// AwaitStop returns once a service that was told to stop has let go of the home.
func (h Home) AwaitStop(ctx context.Context, s Service) error {
	lock, err := lockWhenFree(ctx, h.lockFile(s))
	if err != nil {
		return err
	}
	return lock.Close()
}

func (h Home) lockFile(s Service) string { return filepath.Join(h.Dir, s.Name+".lock") }

func (h Home) isHeldBy(s Service) bool {
	lock, err := unixsock.Lock(h.lockFile(s))
	if err == nil {
		lock.Close()
	}
	return errors.Is(err, unixsock.ErrRunning)
}

func lockWhenFree(ctx context.Context, path string) (*os.File, error) {
	return retry(ctx, unixsock.ErrRunning, func() (*os.File, error) { return unixsock.Lock(path) })
}

// start runs the service, and waits until it serves its socket or has exited.
func (h Home) start(ctx context.Context, s Service) (net.Conn, error) {
	log, err := openLog(s.Log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	logged, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if h.Executable == "" {
		if h.Executable, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(h.Executable, s.Name)
	cmd.Dir = "/" // holds no folder of the caller's open
	cmd.Env = append(cmd.Environ(), h.Environ()...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the %s: %w", s.Name, err)
	}
	ctx, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	go func() {
		_ = cmd.Wait() // the outcome is in ProcessState
		exited(fmt.Errorf("the %s did not start: %s", s.Name, lastWords(log, logged, cmd.ProcessState)))
	}()
	return retry(ctx, ErrNotRunning, func() (net.Conn, error) { return s.Dial(context.WithoutCancel(ctx)) })
}

// openLog opens a log for appending. One that has grown large is set aside first.
func openLog(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		if err := os.Rename(path, path+".old"); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, durable.FileMode)
}

// lastWords is the error that a process left in the log after offset from.
func lastWords(log *os.File, from int64, exit *os.ProcessState) string {
	end, _ := log.Seek(0, io.SeekEnd) // with no output to be had, the exit status is told
	from = max(from, end-maxLastWords)
	output, _ := io.ReadAll(io.NewSectionReader(log, from, maxLastWords))
	text := "\n" + string(output)
	if _, message, found := strings.Cut(text, "\nbaton: "); found {
		text = message
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return exit.String()
	}
	return text
}
