package agentstore_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"baton/daemon/internal/agentstore"
)

var lastUpdated = regexp.MustCompile(`"lastUpdated":"[^"]*"`)

func TestAHeadstartEndsAsAPlainPrepareDoes(t *testing.T) {
	each(t, fixtures[:3], func(t *testing.T, f fixture) {
		a, b := f.pair(t)
		appendTo(t, a.transcript(chatID),
			strings.Repeat(record("see "+filepath.Dir(a.transcript(chatID))+"/x \x00")+"\x00\x00", 14_000)+record("end"))
		whole := a.pack(chatID)
		landed := func(plan agentstore.Plan, warnings []agentstore.Warning, err error) map[string]string {
			check(t, err)
			wantWarnings(t, warnings, agentstore.Damaged)
			b.activate(plan)
			files := snapshot(b.home)
			for name, text := range files {
				files[name] = lastUpdated.ReplaceAllString(text, "")
			}
			files["warning"] = warnings[0].Text
			return files
		}
		want := landed(b.store().Prepare(t.Context(), b.chat(chatID), whole.Origin, whole.dir))

		for _, expected := range []string{b.cwd, b.cwd + "/elsewhere"} {
			h, stage := agentstore.Headstart{Dir: t.TempDir()}, t.TempDir()
			// The files grow, get a wrong end, are cut, and grow again.
			for _, percent := range []int{10, 55, 90, -1, 30, 100} {
				for name, text := range snapshot(whole.dir) {
					path := filepath.Join(stage, name)
					if percent < 0 {
						appendTo(t, path, record("wrong"))
						continue
					}
					write(t, path, text[:len(text)*percent/100])
					if percent == 30 {
						h.Cut(path, int64(len(text)*percent/100))
					}
				}
				check(t, h.Advance(t.Context(), b.store(), agentstore.Chat{ID: chatID, Cwd: expected}, whole.Origin, stage))
			}
			if got := landed(h.Prepare(t.Context(), b.store(), b.chat(chatID), whole.Origin, stage)); !maps.Equal(got, want) {
				t.Errorf("expecting %s, the chat landed otherwise", expected)
			}
			if used := len(snapshot(h.Dir)) == 0; used != (expected == b.cwd) {
				t.Errorf("expecting %s, the headstart was used: %t", expected, used)
			}
			check(t, os.RemoveAll(stage))
			if !strings.Contains(b.memory(chatID), "end") {
				t.Error("the chat went with the stage")
			}
		}
	})
}
