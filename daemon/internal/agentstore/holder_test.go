package agentstore_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"baton/daemon/internal/agentstore"
)

const ours = "STARTED_BY=us"

func (m *machine) watch() *agentstore.Watch {
	return must(agentstore.OpenWatch(m.family, m.argv, m.env, m.chat(chatID)))
}

func wantInUse(t *testing.T, m *machine, want bool) {
	t.Helper()
	if err := m.watch().CheckAlone(t.Context(), ours); errors.Is(err, agentstore.ErrInUse) != want || !want && err != nil {
		t.Errorf("want in use to be %v, got %v", want, err)
	}
}

func TestARunningClaudeIsNoticed(t *testing.T) {
	m, _ := claudeFixture.pair(t)
	session := func(pid int, id, start string) {
		write(t, m.home+"/.claude/sessions/1.json", fmt.Sprintf(`{"pid":%d,"sessionId":%q,"procStart":%q}`, pid, id, start))
	}
	session(os.Getpid(), chatID, "")
	wantInUse(t, m, true)
	session(os.Getpid(), otherID, "")
	wantInUse(t, m, false)
	session(1<<30, chatID, "")
	wantInUse(t, m, false)
	if runtime.GOOS == "linux" {
		session(os.Getpid(), chatID, "1") // a killed Claude's pid, used again
		wantInUse(t, m, false)
	}
}

func TestARunningCodexIsNoticed(t *testing.T) {
	m, _ := codexFixture.pair(t)
	reader := must(os.Open(m.transcript(chatID)))
	defer reader.Close()
	wantInUse(t, m, false)
	writer := must(os.OpenFile(m.transcript(chatID), os.O_WRONLY|os.O_APPEND, 0))
	wantInUse(t, m, true)
	check(t, writer.Close())

	name := m.home + "/.codex/thread-writer-locks/" + chatID + ".lock"
	write(t, name, "")
	wantInUse(t, m, false)
	lock := must(os.Open(name))
	defer lock.Close()
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	wantInUse(t, m, true)
}

// idler starts a process that shows this command line, and waits until the test ends.
func idler(t *testing.T, command string, env []string, files ...*os.File) (pid int) {
	t.Helper()
	program, args, _ := strings.Cut(command, " ")
	cmd := &exec.Cmd{
		Path: "/bin/sh", Args: append([]string{program, "-s", "--"}, strings.Fields(args)...), Env: env, ExtraFiles: files,
	}
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(t, cmd.Start())
	t.Cleanup(func() { check(t, errors.Join(stdin.Close(), cmd.Wait())) })
	must(fmt.Fprintln(stdin, "echo"))
	must(stdout.Read(make([]byte, 1)))
	return cmd.Process.Pid
}

func TestACLIThatWasStartedWithTheChatIsNoticed(t *testing.T) {
	for _, c := range []struct {
		family, command, env string
		want                 bool
	}{
		{"gemini", "node --max-old-space-size=4096 /usr/bin/gemini --yolo --resume ID", "", true},
		{"gemini", "gemini -r ID", "", true},
		{"gemini", "gemini --resume=ID", "", true},
		{"opencode", "/opt/bin/opencode --session ID", "", true},
		{"opencode", "opencode run -s ID hello", "", true},
		{"opencode", "opencode export ID", "", false},
		{"gemini", "gemini --resume " + otherID, "", false},
		{"gemini", "tmux new gemini --resume ID", "", false},
		{"gemini", "gemini --resume ID", "HOME=/another/store", false},
		{"gemini", "gemini --resume ID", ours, false},
	} {
		t.Run(c.command+" "+c.env, func(t *testing.T) {
			m := newMachine(t, c.family, "shop")
			idler(t, strings.Replace(c.command, "ID", chatID, 1), append(m.env, strings.Fields(c.env)...))
			wantInUse(t, m, c.want)
		})
	}
}

func TestCodexsSharedServerIsToldFromItsTerminal(t *testing.T) {
	m, _ := codexFixture.pair(t)
	rollout := must(os.OpenFile(m.transcript(chatID), os.O_WRONLY|os.O_APPEND, 0))
	idler(t, "codex app-server --managed-daemon", m.env, rollout)
	check(t, rollout.Close())
	if err := m.watch().CheckAlone(t.Context(), ours); !errors.Is(err, agentstore.ErrSharedServer) {
		t.Errorf("with the server alone: %v", err)
	}
	terminal := idler(t, "codex resume "+chatID, m.env)
	if err := m.watch().CheckAlone(t.Context(), ours); errors.Is(err, agentstore.ErrSharedServer) ||
		!strings.Contains(fmt.Sprint(err), fmt.Sprintf("(process %d)", terminal)) {
		t.Errorf("with the terminal %d: %v", terminal, err)
	}
}

func TestAGeminiInTheChatsFolderCountsOnceItMayHaveWritten(t *testing.T) {
	m, _ := geminiFixture.pair(t)
	wantWriter := func(read agentstore.Mark, want bool) {
		t.Helper()
		if err := m.watch().CheckNoWriter(t.Context(), ours, read); errors.Is(err, agentstore.ErrInUse) != want || !want && err != nil {
			t.Errorf("want a writer to be %v, got %v", want, err)
		}
	}
	takeTurn := func(at time.Time) {
		appendTo(t, m.transcript(chatID), `{"id":"9","type":"user","content":[{"text":"more"}]}`+"\n")
		check(t, os.Chtimes(m.transcript(chatID), at, at))
	}
	read := must(m.watch().Mark())
	idler(t, "gemini", m.env)
	takeTurn(time.Now().Add(time.Second))
	wantWriter(read, false) // it runs in another folder

	t.Chdir(m.cwd)
	idler(t, "gemini", append(m.env, "PWD="+m.cwd))
	takeTurn(time.Now().Add(-time.Hour))
	wantWriter(read, false) // it started later
	takeTurn(time.Now().Add(time.Second))
	wantWriter(read, true)
	wantWriter(must(m.watch().Mark()), false) // the turn was ours
}
