package agentstore_test

import (
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"baton/daemon/internal/agentstore"
)

// sandbox is set by the tests that run real agents.
var sandbox = func() {}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == fakeOpenCodeArg && os.Args[2] != "acp" {
		os.Exit(fakeOpenCode(os.Args[2:]))
	}
	if slices.Contains(os.Args, "app-server") {
		fakeCodexServer()
		return
	}
	sandbox()
	goleak.VerifyTestMain(m)
}

// A machine is a home with one agent's store and one project folder.
type machine struct {
	t                testing.TB
	family           string
	home, cwd, aside string
	argv, env        []string
}

func newMachine(t testing.TB, family, project string) *machine {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	m := &machine{t: t, family: family, home: root + "/home", cwd: filepath.Join(root, project), aside: root + "/aside"}
	m.argv, m.env = []string{must(os.Executable()), fakeOpenCodeArg, "acp"}, []string{"HOME=" + m.home, "GORACE=atexit_sleep_ms=0"}
	check(t, os.MkdirAll(m.cwd, 0o700))
	check(t, os.MkdirAll(m.home, 0o700))
	return m
}

func (m *machine) store() agentstore.Store { return must(agentstore.Open(m.family, m.argv, m.env)) }

func (m *machine) catalog() *agentstore.Catalog {
	return must(agentstore.OpenCatalog(m.family, m.argv, m.env))
}

func (m *machine) chat(id string) agentstore.Chat { return agentstore.Chat{ID: id, Cwd: m.cwd} }

func (m *machine) export(id string) agentstore.Export {
	m.t.Helper()
	export, err := m.store().Export(m.t.Context(), m.chat(id), m.t.TempDir())
	check(m.t, err)
	return export
}

// A bundle is an export, copied as a daemon would stage it.
type bundle struct {
	agentstore.Export
	id, dir string
}

func (m *machine) pack(id string) bundle {
	m.t.Helper()
	b := bundle{m.export(id), id, m.t.TempDir()}
	for _, f := range b.Files {
		if !agentstore.Owns(m.family, id, f.Path) {
			m.t.Fatalf("the guard refuses the exported %s", f.Path)
		}
		in := must(os.Open(f.Local))
		check(m.t, os.MkdirAll(filepath.Dir(filepath.Join(b.dir, f.Path)), 0o700))
		out := must(os.Create(filepath.Join(b.dir, f.Path)))
		must(io.CopyN(out, in, f.Size))
		check(m.t, in.Close())
		check(m.t, out.Close())
	}
	return b
}

// prepare returns the plan as it is after a trip through a commit record.
func (m *machine) prepare(b bundle) (stored agentstore.Plan, warnings []agentstore.Warning) {
	m.t.Helper()
	plan, warnings, err := m.store().Prepare(m.t.Context(), m.chat(b.id), b.Origin, b.dir)
	check(m.t, err)
	check(m.t, json.Unmarshal(must(json.Marshal(plan)), &stored))
	return stored, warnings
}

func (m *machine) activate(plan agentstore.Plan) {
	m.t.Helper()
	check(m.t, m.store().Activate(m.t.Context(), plan, m.aside))
}

func (m *machine) setAside(id string) {
	m.t.Helper()
	check(m.t, m.store().SetAside(m.t.Context(), m.chat(id), m.aside))
}

// copyTo lands a chat on another machine, and returns the warnings of both.
func (m *machine) copyTo(to *machine, id string) []agentstore.Warning {
	m.t.Helper()
	b := m.pack(id)
	plan, warnings := to.prepare(b)
	to.activate(plan)
	return append(b.Warnings, warnings...)
}

func (m *machine) moveTo(to *machine, id string) []agentstore.Warning {
	m.t.Helper()
	warnings := m.copyTo(to, id)
	m.setAside(id)
	return warnings
}

// transcript returns the file that holds the chat itself.
func (m *machine) transcript(id string) string {
	m.t.Helper()
	for _, f := range m.export(id).Files {
		if slices.Contains([]string{"claude-project", "codex-rollout", "gemini-chat", "opencode-export"}, agentstore.Label(f.Path)) {
			return f.Local
		}
	}
	m.t.Fatalf("%s has no chat %s", m.family, id)
	return ""
}

func (m *machine) memory(id string) string { return read(m.transcript(id)) }

func (m *machine) has(id string) bool { return len(m.export(id).Files) > 0 }

func wantWarnings(t testing.TB, got []agentstore.Warning, want ...agentstore.WarningKind) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(w agentstore.Warning, kind agentstore.WarningKind) bool { return w.Kind == kind }) {
		t.Errorf("warnings: got %q, want the kinds %q", got, want)
	}
}

func wantText(t testing.TB, what, got string, want ...string) {
	t.Helper()
	for _, text := range want {
		if !strings.Contains(got, text) {
			t.Errorf("%s lacks %q:\n%.2000s", what, text, got)
		}
	}
}

// snapshot returns the text of every file under dir, by its path from there.
func snapshot(dir string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			files[strings.TrimPrefix(path, dir+"/")] = read(path)
		}
		return err
	})
	return files
}

// holding returns the files under dir that contain text.
func holding(dir, text string) (paths []string) {
	for path, content := range snapshot(dir) {
		if strings.Contains(content, text) {
			paths = append(paths, path)
		}
	}
	return paths
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func write(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func appendTo(t testing.TB, path, text string) {
	t.Helper()
	f := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
	must(f.WriteString(text))
	check(t, f.Close())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (m *machine) adopt(id string) {
	m.t.Helper()
	check(m.t, m.catalog().Check(m.t.Context(), m.chat(id)))
}
