package agentstore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

// An openCodeCLI runs the opencode program that serves the chats.
type openCodeCLI struct {
	argv []string // up to the subcommand
	env  []string
}

func newOpenCodeCLI(argv, env []string) openCodeCLI {
	if i := slices.Index(argv, "acp"); i >= 0 {
		argv = argv[:i]
	}
	// These commands need neither plugins nor the project's settings, which may
	// have just arrived from another machine.
	return openCodeCLI{
		argv, append(slices.Clone(env), "OPENCODE_PURE=1", "OPENCODE_DISABLE_PROJECT_CONFIG=1", "OPENCODE_DISABLE_AUTOUPDATE=1"),
	}
}

// withData returns a CLI that keeps its database under dir.
func (c openCodeCLI) withData(dir string) openCodeCLI {
	return openCodeCLI{c.argv, append(slices.Clone(c.env), "XDG_DATA_HOME="+dir, "OPENCODE_DB=")}
}

// export writes a new, flushed file. Through a pipe OpenCode cuts it at 64 KiB.
func (c openCodeCLI) export(ctx context.Context, id, file string) error {
	if err := create(file, func(f *os.File) error { return c.run(ctx, "/", f, "export", id) }); err != nil {
		return err
	}
	return syncTree(file)
}

// importChat files the export under the chat's folder.
func (c openCodeCLI) importChat(ctx context.Context, chat Chat, file string) error {
	var out bytes.Buffer
	if err := c.run(ctx, chat.Cwd, &out, "import", file); err != nil {
		return err
	}
	if !strings.Contains(out.String(), chat.ID) { // it exits with 0 on some failures
		return fmt.Errorf("opencode import: %.300q", out.String())
	}
	return nil
}

// family returns the ids of a chat and of all its subagents, or none if
// OpenCode has no such chat. The id must have passed checkID.
func (c openCodeCLI) family(ctx context.Context, id string) ([]string, error) {
	query := `WITH RECURSIVE family(id) AS (SELECT id FROM session WHERE id = '` + id + `'
		UNION SELECT session.id FROM session JOIN family ON parent_id = family.id) SELECT id FROM family`
	var out bytes.Buffer
	if err := c.run(ctx, "/", &out, "db", "--format", "json", query); err != nil {
		return nil, err
	}
	var rows []struct {
		ID string `json:"id"`
	}
	if err := json.Unmarshal(out.Bytes(), &rows); err != nil {
		return nil, fmt.Errorf("opencode db: %w", err)
	}
	var ids []string
	for _, row := range rows {
		if err := openCode.checkID(row.ID); err != nil {
			return nil, err
		}
		ids = append(ids, row.ID)
	}
	return ids, nil
}

// delete removes a chat and its subagents.
func (c openCodeCLI) delete(ctx context.Context, id string) error {
	return c.run(ctx, "/", io.Discard, "session", "delete", id)
}

func (c openCodeCLI) run(ctx context.Context, dir string, stdout io.Writer, args ...string) error {
	const patience = 10 * time.Minute // a chat is frozen meanwhile
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd, err := agentCommand(ctx, c.argv, c.env, dir, args...)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("opencode %s: %w: %.300q", args[0], errors.Join(ctx.Err(), err), bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}
