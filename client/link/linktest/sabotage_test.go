package linktest_test

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A sabotage breaks one rule by replacing some text in one file.
type sabotage struct{ name, file, old, with string }

var sabotages = []sabotage{
	{
		"R1 thaws after the release", "client/link/internal/mover/source.go",
		"case e.Step == accepted, e.Step == frozen:", "case e.Step == accepted, e.Step == frozen, e.Step == released && !force:",
	},
	{
		"R2 begins an ended move again", "daemon/internal/transfer/source.go",
		"o.State != protocol.OutcomeNone {\n\t\treturn nil, chat.EndedError",
		"false && o.State != protocol.OutcomeNone {\n\t\treturn nil, chat.EndedError",
	},
	{
		"R4 does not flush the outcome", "daemon/internal/transfer/outcome.go",
		"func (t *outcomes) put(direction, transferID string, o outcome) error {",
		`func (t *outcomes) put(direction, transferID string, o outcome) error {
			if data, _ := outcomeFormat.Marshal(o); o.Install != nil {
				return writeUnflushed(filepath.Join(t.dir, direction+transferID+".json"), data, 0o600)
			}`,
	},
	{
		"the release stays in the drive's cache", "client/link/internal/mover/journal.go",
		"entryFormat.Save(j.file(", "entryFormat.SaveAt(durable.Ordered, j.file(",
	},
	{
		"R4 renames a record with no barrier", "daemon/durable/durable.go",
		"disk().Sync(tmp, Ordered)", "disk().Sync(tmp, Cached)",
	},
	{
		"R4 does not complete the rename at start-up", "daemon/internal/transfer/target.go",
		"err = st.install(o)", "err = nil",
	},
	{
		"R5 signs refused without asking", "client/link/internal/mover/target.go",
		"\tif landed {", "\tif landed = landed && t.why == nil; landed {",
	},
	{
		"R5 finishes a forgotten move", "daemon/internal/transfer/target.go",
		"err = t.outcomes.put(inbound, p.TransferID, o)", "err = nil",
	},
	{
		"R7 replaces any frozen copy", "daemon/internal/transfer/importer.go",
		"if !slices.Contains(im.staging.folded.Arrivals, left.TransferID) {", "if false {",
	},
	{
		"R7 does not commit the earlier move", "daemon/internal/transfer/importer.go",
		"return im.target.source.end(im.old, left.TransferID, committed(im.old.ID(), left.To))", "return nil"},
	{
		"a turn that a crash cut is dropped", "daemon/internal/chat/turn.go",
		"(open.Cut || ts.current == nil)", "open.Cut",
	},
}

var (
	sabotaging = flag.Bool("sabotage", false, "break each rule in turn, which takes minutes")

	verdict = regexp.MustCompile(`judge_test.go:\d+: (.*)`)
	tries   = regexp.MustCompile(`(\d+) schedules in`)
)

// Each rule is broken in an overlay of the build, and the simulation must notice.
func TestSimulationCatchesBrokenRules(t *testing.T) {
	if !*sabotaging {
		t.Skip("needs -sabotage")
	}
	for _, s := range sabotages {
		t.Run(s.name, func(t *testing.T) {
			out, err := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", s.overlay(t),
				".", "-run", "^TestSimulation$", "-schedules", "5000").CombinedOutput()
			found, after := verdict.FindSubmatch(out), tries.FindSubmatch(out)
			if err == nil || found == nil || after == nil {
				t.Fatalf("not caught:\n%s", out)
			}
			t.Logf("caught by schedule %s: %s", after[1], found[1])
		})
	}
}

func (s sabotage) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", "..", "..", s.file))
	source, unread := os.ReadFile(original)
	if err = errors.Join(err, unread); err != nil || strings.Count(string(source), s.old) != 1 {
		t.Fatalf("%s must have %q once (%v): update this sabotage", s.file, s.old, err)
	}
	text := strings.Replace(string(source), s.old, s.with, 1)
	if strings.Contains(s.with, "writeUnflushed") {
		text = strings.Replace(text, "import (", "import unflushed \"os\"\nimport (", 1) + "var writeUnflushed = unflushed.WriteFile\n"
	}
	broken, overlay := filepath.Join(t.TempDir(), "broken.go"), filepath.Join(t.TempDir(), "overlay.json")
	replace, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: broken}})
	if err := errors.Join(err, os.WriteFile(broken, []byte(text), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		t.Fatal(err)
	}
	return overlay
}
