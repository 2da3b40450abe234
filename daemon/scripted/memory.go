package scripted

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/rawjson"
)

// A memory is the file that holds one chat.
type memory string

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)

func newMemory(home, cwd, id string) memory {
	project := notAlphanumeric.ReplaceAllString(cwd, "-")
	return memory(filepath.Join(home, ".claude", "projects", project[:min(len(project), 200)], id+".jsonl"))
}

// findMemory prefers the chat's file for cwd, and otherwise takes any project's.
func findMemory(home, cwd, id string) (memory, bool) {
	candidates := []string{string(newMemory(home, cwd, id))}
	projects := filepath.Join(home, ".claude", "projects")
	entries, _ := os.ReadDir(projects) // no folder, no chats
	for _, project := range entries {
		candidates = append(candidates, filepath.Join(projects, project.Name(), id+".jsonl"))
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); err == nil {
			return memory(path), true
		}
	}
	return "", false
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func (c *chat) remember(role, text string) error {
	return appendLine(string(c.memory), string(rawjson.Must(struct {
		Type      string  `json:"type"`
		SessionID string  `json:"sessionId"`
		Cwd       string  `json:"cwd"`
		Message   message `json:"message"`
	}{role, c.id, c.cwd, message{role, text}})))
}

func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line + "\n")
	return errors.Join(err, f.Close())
}

// each calls visit with every message so far.
func (m memory) each(visit func(message) error) error {
	f, err := os.Open(string(m))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if content := gjson.Get(line, "message.content"); content.Type == gjson.String {
			if err := visit(message{gjson.Get(line, "message.role").Str, content.Str}); err != nil {
				return err
			}
		}
	}
}

func (m memory) prompts() (prompts []string, err error) {
	err = m.each(func(m message) error {
		if m.Role == "user" {
			prompts = append(prompts, m.Content)
		}
		return nil
	})
	return prompts, err
}
