package daemon_test

import (
	"os"
	"path/filepath"
	"testing"

	"baton/daemon/protocol"
)

const lostMemory = "lost its own memory"

func TestAPassingErrorIsRetried(t *testing.T) {
	h, id := single(t, agentEnv("SCRIPTED_LOAD", "error-once"))
	h.ask(id, "the codeword is plum")
	h.restart()
	contains(t, h.ask(id, "/recall"), "plum")
	equal(t, "notices", h.notices(id), "")
}

func TestAWholeMemoryIsNeverGivenUp(t *testing.T) {
	for how, want := range map[string]string{"error": "The database is locked", "exit": "told to exit on load"} {
		t.Run(how, func(t *testing.T) {
			h, id := single(t, agentEnv("SCRIPTED_LOAD", how))
			h.ask(id, "the codeword is plum")
			h.restart()
			for _, p := range []string{"p1", "p2", "p3"} {
				refused(h.peer, protocol.SessionPrompt, prompt(id, "/append ran "+p, protocol.PromptOptions{PromptID: p}), want)
			}
			equal(t, "queue", h.queue(id), "p1* p2* p3*")

			agentEnv()(h.Daemon)
			h.resume(id)
			equal(t, "ran", h.ran(), "p1 p2 p3")
			contains(t, h.ask(id, "/recall"), "plum")
		})
	}
}

func TestAStoreThatCannotBeReadIsNotALostMemory(t *testing.T) {
	h, id := single(t)
	h.ask(id, "the codeword is plum")
	h.restart()
	projects := filepath.Join(h.UserHome, ".claude/projects")
	check(t, os.Rename(projects, projects+".away"))
	check(t, os.Symlink("projects", projects)) // a loop, which fails for root too
	refused(h.peer, protocol.SessionPrompt, plain(id, "hello"), "The queue is held")

	check(t, os.Remove(projects))
	check(t, os.Rename(projects+".away", projects))
	contains(t, h.ask(id, "/recall"), "plum")
}

func TestAMissingOrDamagedMemoryIsGivenUp(t *testing.T) {
	damage := func(t *testing.T, path string) { appendFile(t, path, "\x00\x00\x00\n") }
	for name, c := range map[string]struct {
		how      string
		spoil    func(*testing.T, string)
		refusals int
	}{
		"missing":           {"error", func(t *testing.T, path string) { check(t, os.Remove(path)) }, 0},
		"damaged":           {"error", damage, 0},
		"fatal to an agent": {"exit", damage, 2},
	} {
		t.Run(name, func(t *testing.T) {
			h, id := single(t, agentEnv("SCRIPTED_LOAD", c.how))
			h.ask(id, "the codeword is plum")
			h.restart()
			c.spoil(t, h.memories()[0])
			for range c.refusals {
				refused(h.peer, protocol.SessionPrompt, plain(id, "hello"), "told to exit on load")
			}
			contains(t, h.ask(id, "/context"), "<restored_transcript>", "plum")
			contains(t, h.notices(id), lostMemory)
		})
	}
}
