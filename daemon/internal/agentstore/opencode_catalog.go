package agentstore

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"baton/daemon/internal/agent"
)

func (s *openCodeStore) inFolder(ctx context.Context, cwd string) ([]Found, error) {
	return s.chats(ctx, fmt.Sprintf("directory = CAST(x'%x' AS TEXT) AND time_archived IS NULL", cwd))
}

func (s *openCodeStore) withPrefix(ctx context.Context, prefix string) ([]Found, error) {
	if !strings.HasPrefix(prefix, "ses_") { // asking can take a second
		return nil, nil
	}
	return s.chats(ctx, fmt.Sprintf("substr(id, 1, %d) = '%s'", len(prefix), prefix))
}

func (s *openCodeStore) recent(ctx context.Context, n int) ([]Found, error) {
	found, err := s.chats(ctx, "time_archived IS NULL")
	return found[:min(len(found), n)], err
}

// check refuses another folder than the chat's, in which its tools would hang.
func (s *openCodeStore) check(ctx context.Context, chat Chat) error {
	found, err := s.chats(ctx, "id = '"+chat.ID+"'")
	if err != nil || len(found) == 0 {
		return cmp.Or(err, ErrNotFound)
	}
	if resolved(found[0].Cwd) != resolved(chat.Cwd) {
		return fmt.Errorf("it works in %q: adopt it there", found[0].Cwd)
	}
	return nil
}

// chats returns the chats that meet an SQL condition, and no subagents.
func (s *openCodeStore) chats(ctx context.Context, condition string) ([]Found, error) {
	// On a machine that never ran OpenCode, asking would make a database.
	if databases, err := matchNames(s.root, "opencode*.db"); len(databases) == 0 && agent.Getenv(s.cli.env, "OPENCODE_DB") == "" {
		return nil, unlessAbsent(err)
	}
	var rows []struct {
		ID        string `json:"id"`
		Directory string `json:"directory"`
		Title     string `json:"title"`
		Updated   int64  `json:"time_updated"`
	}
	err := s.cli.query(ctx, &rows, `SELECT id, directory, title, time_updated FROM session
		WHERE parent_id IS NULL AND `+condition+` ORDER BY time_updated DESC`)
	var found []Found
	for _, row := range rows {
		if openCode.checkID(row.ID) == nil {
			found = append(found, Found{Chat{ID: row.ID, Cwd: row.Directory}, oneLine(row.Title), time.UnixMilli(row.Updated)})
		}
	}
	return found, err
}
