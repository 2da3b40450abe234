package agentstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
)

// screenClaudeChat returns the items that may travel, and names all else that
// Claude Code keeps for the chat.
func screenClaudeChat(ctx context.Context, s *fileStore, chat Chat, items []item) (kept []item, left []string, err error) {
	kept, withheld, err := s.withholdCheckpoints(ctx, chat.Cwd, items)
	if err != nil {
		return nil, nil, err
	}
	if len(withheld) > 0 {
		left = append(left, "Claude Code's rewind checkpoints of files that are hidden, or that git does not carry as they are: "+
			nameSome(withheld))
	}
	transcript := kept[0]
	tail, err := readTail(transcript.local, claudeEnds)
	if err != nil {
		return nil, nil, err
	}
	if c := checkoutOf(resolved(chat.Cwd)); c.isClaudes() {
		left = append(left, fmt.Sprintf("the checkout %q, since the chat works in its worktree %q", c.main, filepath.Base(c.top)))
	}
	temp := filepath.Join(cmp.Or(agent.Getenv(s.env, "CLAUDE_CODE_TMPDIR"), agent.Getenv(s.env, "TMPDIR"), "/tmp"),
		"claude-"+strconv.Itoa(os.Getuid()))
	if files, _ := glob(temp, []string{"*", chat.ID, "scratchpad", "*"}); len(files) > 0 { // another user's folder is not the chat's
		left = append(left, fmt.Sprintf("Claude Code's scratchpad %q", filepath.Join(temp, path.Dir(files[0]))))
	}
	settings, _ := readHead(filepath.Join(s.root, "settings.json"), headerSize) // Claude Code too goes on without
	if dir := gjson.GetBytes(settings, "autoMemoryDirectory").Str; dir != "" {
		left = append(left, fmt.Sprintf("Claude Code's memory in %.200q, which autoMemoryDirectory puts outside its store", dir))
	}
	lastMessage, err := time.Parse(time.RFC3339, lastString(tail, "timestamp"))
	if err != nil {
		return kept, left, nil //nolint:nilerr // a chat with no message has no successor
	}
	cleared, err := s.clearedSince(transcript.rel, lastMessage)
	return kept, append(left, cleared...), err
}

// clearedSince names the chats that may have gone on from this one. /clear gives
// the conversation a new id, and neither transcript names the other.
func (s *fileStore) clearedSince(transcript string, since time.Time) (left []string, err error) {
	siblings, err := matchNames(filepath.Join(s.root, path.Dir(transcript)), "*.jsonl")
	if err != nil {
		return nil, err
	}
	for _, name := range siblings {
		rel := path.Join(path.Dir(transcript), name)
		id, file := claudeReader{s}.idOf(rel), filepath.Join(s.root, rel)
		if info, err := os.Lstat(file); err != nil || rel == transcript || info.ModTime().Before(since) || s.layout.checkID(id) != nil {
			continue
		}
		// Another chat's damage is no reason to keep this one from moving.
		if head, _ := readHead(file, claudeEnds); bytes.Contains(head, []byte(`"content":"<command-name>/clear</command-name>`)) {
			left = append(left, fmt.Sprintf(
				"the newer conversation %q, which /clear began in this folder: it is a chat of its own, so move it with `baton move %s`",
				oneLine(firstClaudePrompt(head)), id))
		}
	}
	return left, nil
}
