package agentstore

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"baton/daemon/internal/agent"
)

//go:embed opencode_db.ts
var databaseScript string

// direct runs opencode_db.ts on OpenCode's database. The opencode program is also Bun, with
// the SQLite that OpenCode uses, and as that it starts a hundred times as fast. After
// an error the caller asks OpenCode itself, which knows its other versions and builds.
func (c openCodeCLI) direct(ctx context.Context, stdout io.Writer, verb, operand string) error {
	databases, err := matchNames(c.root, "opencode*.db")
	if len(databases) != 1 || agent.Getenv(c.env, "OPENCODE_DB") != "" {
		return errors.Join(err, errors.New("only OpenCode knows which database it uses"))
	}
	c.env = append(slices.Clone(c.env), "BUN_BE_BUN=1")
	return c.run(ctx, "/", stdout, "-e", databaseScript, filepath.Join(c.root, databases[0]), verb, operand)
}
