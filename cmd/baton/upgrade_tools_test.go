//go:build tools

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"baton/cmd/internal/rig"
)

const releasedCommit = "56ce940"

var (
	releasedProgram = flag.String("released", "", "upgrade from this `program`, in place of a build of the released commit")
	storeSite       = flag.Bool("store-site", false, "write "+releasedSite+" anew")
)

func buildReleased(t *testing.T) string {
	if *releasedProgram != "" {
		return *releasedProgram
	}
	source, err := exec.CommandContext(t.Context(), "git", "-C", "../..", "archive", releasedCommit).Output()
	if err != nil {
		t.Skipf("git does not have %s: %v", releasedCommit, err)
	}
	build := exec.CommandContext(t.Context(), "sh", "-ec", "tar -xf -; go build -buildvcs=false ./cmd/baton")
	build.Dir, build.Stdin = t.TempDir(), bytes.NewReader(source)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(build.Dir, "baton")
}

// beginMoves leaves one chat parked for b, one on standby there and one living there,
// each with work in its checkout and two prompts behind a running turn. Then it stops all.
func (u *upgrade) beginMoves(released string) {
	u.startRelay(released)
	u.a, u.b = u.add(rig.Spec{Name: "a"}), u.add(rig.Spec{Name: "b"})
	for _, chat := range upgradedChats {
		dir := u.folder(u.a, chat)
		u.desk(u.a).run("sh", "-ec", `cd $0; git init -q -b main --template=; echo committed >notes; echo $0 >name
			git add .; git commit -qm first; git clone -q --template= . ../../b/$0`, chat)
		u.run(u.a, "new", "--name", chat, "--cwd", dir)
		u.run(u.a, "send", chat, "/run git commit -q --allow-empty -m unpushed; echo edited >>notes; echo staged >staged; git add staged")
	}
	enqueue := func(m *rig.Machine, chat string) {
		for _, prompt := range []string{"/wait " + filepath.Join(upgradeDir, gate), "/append prompts first", "/append prompts second"} {
			u.run(m, "send", chat, "--no-wait", prompt)
		}
		u.await(m, `#(name=="`+chat+`").[status,queue.#]`, `["running",2]`, "ls", "--here")
	}

	u.move(u.a, "away", "--to", "b")
	enqueue(u.b, "away")

	var noise strings.Builder
	for noise.Len() < standbyNoise {
		noise.WriteString(rand.Text())
	}
	u.run(u.a, "send", "standby", "/say ok\n"+noise.String())
	u.run(u.a, "standby", "standby", "--on", "b", "--wait")
	enqueue(u.a, "standby")

	u.b.Close()
	u.await(u.a, "1.online", "false", "machines")
	enqueue(u.a, "parked")
	u.await(u.a, "state", "parked", "move", "parked", "--to", "b", "--interrupt")
	u.Close()
}

// pack writes releasedSite, without the logs, sockets and owners of this run.
func (u *upgrade) pack() {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipped)
	u.check(fs.WalkDir(os.DirFS(upgradeDir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || strings.HasSuffix(name, ".log") || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		header := &tar.Header{Name: name, Typeflag: tar.TypeDir, Mode: int64(must(entry.Info())(u.t).Mode().Perm())}
		var content []byte
		if !entry.IsDir() {
			content = must(os.ReadFile(filepath.Join(upgradeDir, name)))(u.t)
			header.Typeflag, header.Size = tar.TypeReg, int64(len(content))
		}
		u.check(archive.WriteHeader(header))
		_, err = archive.Write(content)
		return err
	}))
	u.check(errors.Join(archive.Close(), zipped.Close()))
	u.check(os.WriteFile(releasedSite, packed.Bytes(), 0o644))
}

func TestMovesBegunByTheReleasedCommitFinish(t *testing.T) {
	released := buildReleased(t)
	u := emptyUpgradeDir(t)
	u.beginMoves(released)
	if *storeSite {
		u.pack()
	}
	u.finishMoves()
}
