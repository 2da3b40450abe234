package agentstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"baton/daemon/durable"
)

// An openCodeCLI runs the opencode program that serves the chats.
type openCodeCLI struct {
	argv []string // up to the subcommand
	env  []string
	root string // its store
}

func newOpenCodeCLI(root string, argv, env []string) openCodeCLI {
	if i := slices.Index(argv, "acp"); i >= 0 {
		argv = argv[:i]
	}
	// These commands need neither plugins nor the project's settings, which may
	// have just arrived from another machine.
	return openCodeCLI{
		argv, append(slices.Clone(env), "OPENCODE_PURE=1", "OPENCODE_DISABLE_PROJECT_CONFIG=1", "OPENCODE_DISABLE_AUTOUPDATE=1"), root,
	}
}

// withData returns a CLI that keeps its database under dir.
func (c openCodeCLI) withData(dir string) openCodeCLI {
	return openCodeCLI{c.argv, append(slices.Clone(c.env), "XDG_DATA_HOME="+dir, "OPENCODE_DB="), filepath.Join(dir, "opencode")}
}

func (c openCodeCLI) equal(other openCodeCLI) bool {
	return slices.Equal(c.argv, other.argv) && slices.Equal(c.env, other.env)
}

// export writes a new, flushed file. Through a pipe OpenCode cuts it at 64 KiB.
func (c openCodeCLI) export(ctx context.Context, id, file string) error {
	err := create(file, func(f *os.File) error {
		if c.direct(ctx, f, "export", id) == nil {
			if _, err := readInfo(file, id); err == nil {
				return nil
			}
		}
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return err
		}
		return cmp.Or(f.Truncate(0), c.run(ctx, "/", f, "export", id))
	})
	if err != nil {
		return err
	}
	return durable.SyncAll([]string{file, filepath.Dir(file)}) // OpenCode, which may now delete its copy, can be on another drive
}

// importChat files the export under the chat's folder, through an importer if one waits there.
func (c openCodeCLI) importChat(ctx context.Context, waiting *importer, chat Chat, file string) error {
	if waiting.waits() && waiting.feed(ctx, chat.ID, file) == nil {
		return nil
	}
	var out bytes.Buffer
	if err := c.run(ctx, chat.Cwd, &out, "import", file); err != nil {
		return err
	}
	return checkImported(chat.ID, out.String())
}

// checkImported goes by what an import printed, since it exits with 0 on some failures.
func checkImported(id, said string) error {
	if !strings.Contains(said, id) {
		return fmt.Errorf("opencode import: %.300q", said)
	}
	return nil
}

// withFamily begins a statement in which "family" is the ids of a chat and of all
// its subagents. Like every id in a statement, this one must have passed checkID.
func withFamily(id string) string {
	return `WITH RECURSIVE family(id) AS (SELECT id FROM session WHERE id = '` + id + `'
		UNION SELECT session.id FROM session JOIN family ON parent_id = family.id) `
}

// family returns the ids of a chat and of all its subagents, or none if
// OpenCode has no such chat.
func (c openCodeCLI) family(ctx context.Context, id string) ([]string, error) {
	return c.ids(ctx, withFamily(id)+"SELECT id FROM family")
}

// checkLayout refuses a chat whose messages are in a table that an export omits.
func (c openCodeCLI) checkLayout(ctx context.Context, id string) error {
	ids, err := c.ids(ctx, `SELECT id FROM session_message WHERE session_id = '`+id+`' AND type = 'user' LIMIT 1`)
	if len(ids) > 0 {
		return errors.New("this chat is in OpenCode's table session_message, which baton does not know: upgrade baton")
	} else if err != nil && strings.Contains(err.Error(), "no such table") {
		return nil
	}
	return err
}

// dropPatches deletes the lists of files that each turn changed. Without the
// sender's snapshots, /undo would take those files for new, and delete them.
func (c openCodeCLI) dropPatches(ctx context.Context, id string) error {
	_, err := c.ids(ctx, withFamily(id)+`DELETE FROM part WHERE session_id IN family AND data ->> 'type' = 'patch'`)
	return err
}

// rebuildTodos gives each session the todo list that it wrote last.
func (c openCodeCLI) rebuildTodos(ctx context.Context, id string) error {
	_, err := c.ids(ctx, withFamily(id)+`
		INSERT OR IGNORE INTO todo (session_id, content, status, priority, position, time_created, time_updated)
		SELECT session_id, value ->> 'content', value ->> 'status', value ->> 'priority', key, time_created, time_updated
		FROM part, json_each(data, '$.state.input.todos') WHERE part.id IN (
			SELECT max(id) FROM part WHERE session_id IN family
			AND data ->> 'tool' = 'todowrite' AND data ->> '$.state.status' = 'completed' GROUP BY session_id)`)
	return err
}

// query runs a statement, and decodes its rows.
func (c openCodeCLI) query(ctx context.Context, rows any, statement string) error {
	var quick bytes.Buffer
	if c.direct(ctx, &quick, "query", statement) == nil && json.Unmarshal(quick.Bytes(), rows) == nil {
		return nil
	}
	out, err := OpenCodeOutput(ctx, c.argv, c.env, "/", "db", "--format", "json", statement)
	if err != nil {
		return err
	}
	if err := json.NewDecoder(bytes.NewReader(out)).Decode(rows); err != nil {
		return fmt.Errorf("opencode db: %w", err)
	}
	return nil
}

// OpenCodeOutput runs a subcommand of the opencode that argv starts, and returns what it
// prints. That goes through a file, as an export does, and one without a name, since settings hold keys.
func OpenCodeOutput(ctx context.Context, argv, env []string, dir string, args ...string) ([]byte, error) {
	out, err := os.CreateTemp("", "baton-")
	if err != nil {
		return nil, err
	}
	defer out.Close()
	if err = os.Remove(out.Name()); err == nil {
		err = openCodeCLI{argv: argv, env: env}.run(ctx, dir, out, args...)
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(out, 0, 64<<20))
}

// ids runs a statement whose rows, if any, each have an id.
func (c openCodeCLI) ids(ctx context.Context, statement string) ([]string, error) {
	var rows []struct {
		ID string `json:"id"`
	}
	if err := c.query(ctx, &rows, statement); err != nil {
		return nil, err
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
	var said strings.Builder
	if c.direct(ctx, &said, "delete", id) == nil && said.String() == id {
		return nil
	}
	return c.run(ctx, "/", io.Discard, "session", "delete", id)
}

// openCodePatience bounds a command, for which a frozen chat may be waiting.
const openCodePatience = 10 * time.Minute

func (c openCodeCLI) run(ctx context.Context, dir string, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, openCodePatience)
	defer cancel()
	return c.exec(ctx, dir, nil, stdout, args...)
}

func (c openCodeCLI) exec(ctx context.Context, dir string, stdin io.Reader, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd, err := agentCommand(ctx, c.argv, c.env, dir, args...)
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("opencode %s: %w: %.300q", args[0], errors.Join(ctx.Err(), err), bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}
