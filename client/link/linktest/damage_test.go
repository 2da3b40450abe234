package linktest_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"baton/client/link/linktest"
)

// Damage turns a word that prompts have into one of the same length that they never have.
const intact, damaged = "/sleep", "/BROKE"

// eachCopy visits every log and every file of the agent's memory under dir.
func (p *person) eachCopy(dir string, visit func(path string, content []byte) error) {
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if ext := filepath.Ext(path); err != nil || ext != ".ndjson" && ext != ".jsonl" {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return visit(path, content)
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.t.Fatal(err)
	}
}

// damage may change bytes in place in what m has of the chat: a copy that it left behind,
// or a standby's. The chat must be neither there nor on its way there.
func (p *person) damage(m *linktest.Machine) {
	dice := p.chaos.dice("damage")
	if dice.IntN(2) == 0 {
		return
	}
	p.eachCopy(m.UserHome, func(path string, content []byte) error {
		at := pick(dice, bytes.Index, bytes.Index, bytes.LastIndex)(content, []byte(intact))
		if at < 0 || dice.IntN(4) == 0 {
			return nil
		}
		kind, with := "memory that was left behind", damaged+pick(dice, "", `"`) // with the quote, it is no longer JSON
		switch {
		case strings.HasPrefix(path, filepath.Join(m.Home.Dir, "transfers")):
			kind = "standby"
		case filepath.Ext(path) == ".ndjson":
			kind, with = "log that was left behind", damaged // the daemon must still open it
		}
		p.w.Note("damage: %s at byte %d of %s", with, at, path)
		totals.add("reached: a damaged " + kind)
		return overwrite(path, at, with)
	})
}

// overwrite keeps the file's size and modification time. The kernel's clock may not have
// ticked in a simulated second, so it repeats until the change time shows that time has passed.
func overwrite(path string, at int, with string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	var before, now unix.Stat_t
	err = unix.Stat(path, &before)
	for now = before; err == nil && now.Ctim == before.Ctim; {
		_, err = f.WriteAt([]byte(with), int64(at))
		err = errors.Join(err, os.Chtimes(path, time.Time{}, time.Unix(before.Mtim.Unix())), unix.Stat(path, &now))
	}
	return err
}
