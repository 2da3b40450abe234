package main

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/charmbracelet/x/vt"

	"baton/cmd/internal/rig"
)

const (
	keyTab   = "\t"
	keyCtrlS = "\x13"
)

// writeImage returns the image as a prompt carries it.
func writeImage(t *testing.T, path string) string {
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, 8, 8))); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(data.Bytes())
}

// eventLog is the log of the desk's one chat, with all that passed to and from its agent.
func (d *desk) eventLog() string {
	logs := must(filepath.Glob(filepath.Join(d.home.Dir, "sessions", "*", "events.ndjson")))(d.t)
	return string(must(os.ReadFile(logs[0]))(d.t))
}

func TestAttachRingsForAFormAndTakesItsAnswers(t *testing.T) {
	d := newChatDesk(t)
	w := d.attach(80, 20)
	var bells int
	var title string
	w.mu.Lock()
	w.screen.SetCallbacks(vt.Callbacks{Bell: func() { bells++ }, Title: func(text string) { title = text }})
	w.mu.Unlock()
	shows := func(wantBells int, wantTitle string) {
		t.Helper()
		if !eventually(func() bool { w.mu.Lock(); defer w.mu.Unlock(); return bells == wantBells && title == wantTitle }) {
			t.Fatalf("%d bells, and the title is %q", bells, title)
		}
	}
	const form = `/form {"properties":{"db":{"enum":["pg","lite\u0007\u001b]2;x\u0007"]},"why":{"type":"string"}}}`
	w.press(pasted(form) + keyEnter + "/say queued")
	w.expect(`^  2  lite␇␛]2;x␇\n\n> /say queued\n  Enter queues`)
	shows(1, "? work · waiting for an answer")
	w.press(keyEnter)
	w.expect(`^  type a number`)
	w.press("1" + keyEnter + "it is **there**" + keyEnter)
	w.expect(`^    → db: pg\n    → why: it is \*\*there\*\*\n\n  accept {"db":"pg","why":"it is there"}\n(.*\n)*  queued$`)
	shows(2, "work · ready")

	w.press(pasted(form) + keyEnter)
	w.expect(`^  type a number`)
	w.press("/skip" + keyEnter)
	w.expect(`^    → skipped\n\n  decline$`)
}

func TestASecretAnswerIsNeitherShownNorKeptAsTheDraft(t *testing.T) {
	d := newChatDesk(t)
	const form = `/form {"properties":{"token":{"type":"string","_meta":{"codex":{"isSecret":true}}},"why":{"type":"string"}}}`
	d.run("baton", "send", "--no-wait", "work", form)
	w := d.attach(80, 20)
	w.expect(`^  type your answer`)
	w.press("hunter2")
	w.expect(`^> •{7}$`)
	w.press(keyCtrlC)
	if w.exitCode(); strings.Contains(w.text(), "hunter2") {
		t.Errorf("it shows in:\n%s", w.text())
	}
	d.awaitDraft("")

	w = d.attach(80, 20)
	w.expect(`^  type your answer`)
	w.press("hunter2" + keyEnter + "to deploy" + keyEnter)
	w.expect(`^    → token: \(hidden\)\n    → why: to deploy\n\n  accept {"token":"hunter2",`)
}

func TestAttachServesAChatOnAnotherMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	s.run(b, "new", "--name", "work", "--cwd", s.repository(b, "app", "my parser.go"))
	s.run(b, "send", "work", `/update {"sessionUpdate":"available_commands_update",`+
		`"availableCommands":[{"name":"review","description":"\u001b[2Jit"}]}`)
	s.repository(a, "other", "parse here.go")
	w := s.desk(a).window(100, 20, "attach", "b:work")
	w.expect(`· b:work · default mode · small model`)

	w.press("/rev")
	w.expect(`^▸ /review  ␛\[2Jit$`)
	w.press(keyEnter + "@pars" + keyTab)
	w.expect(`^> /review @"my parser.go"$`)
	w.press(keyCtrlU + "/model l" + keyTab)
	w.expect(`^> /model large$`)
	w.press(keyEnter + "/mode bypass" + keyEnter + "/mode nonsense" + keyEnter)
	w.expect(`^! .*/mode lists the choices\n(.*\n)*.*· bypass mode · large model`)

	shot := filepath.Join(a.UserHome, "a shot.png")
	data := writeImage(t, shot)
	w.press(pasted(strings.ReplaceAll(shot, " ", `\ `)))
	w.expect(`^\+ image: `)
	w.press(keyEnter)
	w.expect(`^> Image:`)
	if !eventually(func() bool { return strings.Contains(s.desk(b).eventLog(), `"image/png","data":"`+data) }) {
		t.Error("the agent did not get the image")
	}

	w.press("/move nowhere" + keyEnter)
	w.expect(`^! .*nowhere`)
	w.press("/move h" + keyTab)
	w.expect(`^> /move here$`)
	w.press(keyEnter)
	w.expect(`^• Arrived from b\.\n(.*\n)*>\n  \w+ · /help · work`)
	w.press("/run cat 'my parser.go'" + keyEnter)
	w.expect(`^  text of my parser.go`)
}

func TestSendAndAPipeAnswerAForm(t *testing.T) {
	d := newChatDesk(t)
	const form = `/form {"properties":{"tls":{"type":"boolean"},"port":{"type":"integer"}}}`
	w := d.window(80, 20, "send", "work", form)
	w.expect(`Type a number`)
	w.press("2" + keyEnter + "80" + keyEnter)
	w.expect(`^accept {"port":80,"tls":false}$`)

	d.run("baton", "send", "work", "--no-wait", form)
	d.await("0.status", "waiting")
	pipe := d.command("baton", "attach", "work")
	pipe.Stdin = strings.NewReader("/answer 1\n/answer 443\n")
	d.check(pipe.Run())
	d.await("0.preview", `accept {"port":443,"tls":true}`)
}
