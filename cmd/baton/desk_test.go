package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"github.com/tidwall/gjson"

	"baton/client"
)

// A desk is one machine with a person at it, for tests that a transcript cannot express.
type desk struct {
	t    *testing.T
	dir  string // HOME, and where commands run
	home client.Home
	env  []string
}

// newDesk makes a machine whose daemon has the given config.json, and stops it with the test.
func newDesk(t *testing.T, config string) *desk {
	t.Helper()
	d := &desk{t: t, dir: t.TempDir()}
	bin, err := linkTools(d.dir)
	d.check(err)
	d.env = []string{"HOME=" + d.dir, "PATH=" + bin, "TERM=xterm-256color", "GORACE=atexit_sleep_ms=0"}
	d.home, err = client.HomeAt(filepath.Join(d.dir, ".baton"))
	d.check(err)
	d.check(os.Mkdir(d.home.Dir, 0o700))
	d.check(os.WriteFile(filepath.Join(d.home.Dir, "config.json"), []byte(config), 0o600))
	t.Cleanup(func() { d.check(errors.Join(halt(d.home.Link, syscall.SIGTERM), halt(d.home.Daemon, syscall.SIGTERM))) })
	return d
}

func (d *desk) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *desk) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.t.Context(), program, args...)
	cmd.Dir, cmd.Env = d.dir, d.env
	return cmd
}

// run returns the stdout of a program that must succeed.
func (d *desk) run(program string, args ...string) string {
	d.t.Helper()
	var stderr bytes.Buffer
	cmd := d.command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		d.t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

func (d *desk) json(args ...string) gjson.Result {
	d.t.Helper()
	return gjson.Parse(d.run("baton", append(args, "--json")...))
}

// await waits until the list of chats has value at the gjson path.
func (d *desk) await(path, value string) {
	d.t.Helper()
	if !eventually(func() bool { return d.json("ls").Get(path).String() == value }) {
		d.t.Fatalf("%s is not %q in %s", path, value, d.json("ls"))
	}
}

// A window is a baton command in a pseudo-terminal, as an emulator shows it.
type window struct {
	*desk
	cmd *exec.Cmd
	pty *os.File

	mu     sync.Mutex
	screen *vt.Emulator
	output []byte
	closed chan struct{}
}

func (d *desk) window(width, height int, args ...string) *window {
	d.t.Helper()
	w := &window{desk: d, cmd: d.command("baton", args...), screen: vt.NewEmulator(width, height), closed: make(chan struct{})}
	var err error
	w.pty, err = pty.StartWithSize(w.cmd, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)})
	d.check(err)
	answers := make(chan struct{})
	go func() { // the emulator's answers to the program's queries
		defer close(answers)
		_, _ = io.Copy(w.pty, w.screen)
		_, _ = io.Copy(io.Discard, w.screen)
	}()
	go func() {
		defer close(w.closed)
		_, _ = io.Copy(w, w.pty) // ends with an error when the program does
		_ = w.cmd.Wait()
	}()
	d.t.Cleanup(func() { // the test's context has ended the program
		<-w.closed
		_ = w.screen.InputPipe().(io.Closer).Close()
		<-answers
		_ = w.pty.Close()
	})
	return w
}

func (w *window) Write(output []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.output = append(w.output, output...)
	return w.screen.Write(output)
}

// awaitPrinted waits for text that a UI may have covered since.
func (w *window) awaitPrinted(text string) {
	w.t.Helper()
	if !eventually(func() bool { w.mu.Lock(); defer w.mu.Unlock(); return bytes.Contains(w.output, []byte(text)) }) {
		w.t.Fatalf("%q was not printed:\n%s", text, w.text())
	}
}

// text is the scrollback and the screen.
func (w *window) text() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var rows []string
	for _, line := range w.screen.Scrollback().Lines() {
		rows = append(rows, line.String())
	}
	rows = append(rows, strings.Split(w.screen.String(), "\n")...)
	for i := range rows {
		rows[i] = strings.TrimRight(rows[i], " ")
	}
	return strings.TrimRight(strings.Join(rows, "\n"), "\n")
}

func (w *window) press(keys string) {
	w.t.Helper()
	_, err := w.pty.WriteString(keys)
	w.check(err)
}

// expect waits until the text matches, and returns it.
func (w *window) expect(pattern string) (text string) {
	w.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	if !eventually(func() bool { text = w.text(); return re.MatchString(text) }) {
		w.t.Fatalf("no %q in:\n%s", pattern, text)
	}
	return text
}

func (w *window) resize(width, height int) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.screen.Resize(width, height)
	w.check(pty.Setsize(w.pty, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}))
}

// exitCode waits for the program's end.
func (w *window) exitCode() int {
	w.t.Helper()
	ended := eventually(func() bool {
		select {
		case <-w.closed:
			return true
		default:
			return false
		}
	})
	if !ended {
		w.t.Fatalf("still running:\n%s", w.text())
	}
	return w.cmd.ProcessState.ExitCode()
}
