package agentstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sync/errgroup"
)

// A Catalog finds the chats that an agent has on this machine, so that Baton
// can adopt one. It changes none of them. It knows nothing of Baton's own chats,
// which the caller leaves out by id.
type Catalog struct {
	name   string // of the agent
	finder finder
}

// A finder looks in one agent's store, and returns chats newest first.
type finder interface {
	inFolder(ctx context.Context, cwd string) ([]Found, error)
	withPrefix(ctx context.Context, prefix string) ([]Found, error)
	recent(ctx context.Context, n int) ([]Found, error)
	// check returns what keeps a chat from being adopted, such as [ErrNotFound].
	check(ctx context.Context, chat Chat) error
}

// A fileFinder reads only the heads and tails of transcripts.
type fileFinder struct {
	store  *fileStore
	reader catalogReader
}

// A catalogReader reads one agent's transcripts. Paths are relative to the root.
type catalogReader interface {
	// candidates returns the transcripts that may belong to a folder.
	candidates(cwd string) ([]string, error)
	// named returns the transcripts of chats whose id may begin with prefix.
	named(prefix string) ([]string, error)
	// idOf returns the id of a transcript's chat.
	idOf(rel string) string
	// describe fills in Cwd and Title. It reports false for a file that is no
	// person's chat, or that belongs to a folder other than a non-empty cwd.
	describe(rel, cwd string, f *Found) (bool, error)
}

// Found is a chat in an agent's store.
type Found struct {
	Chat
	Title   string    `json:"title"` // one short line, safe to print
	Updated time.Time `json:"updated"`
}

// The errors of a [Catalog].
var (
	ErrNotFound  = errors.New("no such chat")
	ErrAmbiguous = errors.New("ambiguous chat id")
)

// OpenCatalog is [Open] for a Catalog.
func OpenCatalog(family string, argv, env []string) (*Catalog, error) {
	s, err := openFiles(family, env)
	if err != nil {
		return nil, err
	}
	c := &Catalog{name: s.layout.name}
	switch s.layout {
	case &claude:
		c.finder = fileFinder{s, claudeReader{s}}
	case &codex:
		c.finder = fileFinder{s, codexReader{s}}
	case &gemini:
		c.finder = fileFinder{s, geminiReader{s}}
	default:
		c.finder = newOpenCodeStore(s.root, argv, env)
	}
	return c, nil
}

// List returns the chats of a folder, newest first.
func (c *Catalog) List(ctx context.Context, cwd string) ([]Found, error) {
	return c.finder.inFolder(ctx, resolved(cwd))
}

// Recent returns up to n of the newest chats, of any folder.
func (c *Catalog) Recent(ctx context.Context, n int) ([]Found, error) { return c.finder.recent(ctx, n) }

// Find returns the chat, of any folder, whose id is or begins with prefix. It
// gives [ErrNotFound] if there is none, and [ErrAmbiguous] if there are several.
func (c *Catalog) Find(ctx context.Context, prefix string) (Found, error) {
	var found []Found
	if plainID.MatchString(prefix) {
		var err error
		if found, err = c.finder.withPrefix(ctx, prefix); err != nil {
			return Found{}, err
		}
	}
	if i := slices.IndexFunc(found, func(f Found) bool { return f.ID == prefix }); i >= 0 {
		return found[i], nil
	}
	switch len(found) {
	case 0:
		return Found{}, fmt.Errorf("%w: %s has none whose id begins with %.140q", ErrNotFound, c.name, prefix)
	case 1:
		return found[0], nil
	}
	return Found{}, fmt.Errorf("%w: %q begins %d of %s's, such as %s and %s: give more of it",
		ErrAmbiguous, prefix, len(found), c.name, found[0].ID, found[1].ID)
}

// Check returns why a chat cannot be adopted, or nil if it can.
func (c *Catalog) Check(ctx context.Context, chat Chat) error {
	err := ErrBadID
	if plainID.MatchString(chat.ID) {
		err = c.finder.check(ctx, chat)
	}
	if err != nil {
		return fmt.Errorf("cannot adopt %s's chat %.140q: %w", c.name, chat.ID, err)
	}
	return nil
}

func (c fileFinder) inFolder(ctx context.Context, cwd string) ([]Found, error) {
	files, err := c.reader.candidates(cwd)
	if err != nil {
		return nil, err
	}
	return c.describeAll(ctx, files, cwd)
}

func (c fileFinder) withPrefix(ctx context.Context, prefix string) ([]Found, error) {
	files, err := c.reader.named(strings.ToLower(prefix))
	if err != nil {
		return nil, err
	}
	return c.describeAll(ctx, files, "")
}

func (c fileFinder) recent(ctx context.Context, n int) (found []Found, _ error) {
	files, err := c.reader.named("")
	modified := map[string]time.Time{}
	for _, rel := range files {
		if info, err := os.Lstat(filepath.Join(c.store.root, rel)); err == nil {
			modified[rel] = info.ModTime()
		}
	}
	slices.SortFunc(files, func(a, b string) int { return modified[b].Compare(modified[a]) })
	for batch := range slices.Chunk(files, n) { // many may be subagents
		if err != nil || len(found) >= n {
			break
		}
		var more []Found
		more, err = c.describeAll(ctx, batch, "")
		found = append(found, more...)
	}
	return found[:min(len(found), n)], err
}

func (c fileFinder) check(_ context.Context, chat Chat) error {
	if err := c.store.layout.checkID(chat.ID); err != nil {
		return err
	}
	files, err := c.reader.named(chat.ID)
	i := slices.IndexFunc(files, func(rel string) bool { return c.reader.idOf(rel) == chat.ID })
	if err != nil || i < 0 {
		return cmp.Or(err, ErrNotFound)
	}
	if r, ok := c.reader.(codexReader); ok { // the rollouts that it inherits must be here too
		_, err = r.lineage(files[i])
	}
	return err
}

// describeAll returns the chats in files, newest first and each id once.
func (c fileFinder) describeAll(ctx context.Context, files []string, cwd string) ([]Found, error) {
	found := make([]Found, len(files))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i, rel := range files {
		g.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				found[i], err = c.describe(rel, cwd)
			}
			return unlessAbsent(err)
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(found, func(a, b Found) int { return cmp.Or(b.Updated.Compare(a.Updated), cmp.Compare(b.ID, a.ID)) })
	seen := map[string]bool{"": true}
	found = slices.DeleteFunc(found, func(f Found) bool {
		again := seen[f.ID]
		seen[f.ID] = true
		return again
	})
	if r, ok := c.reader.(codexReader); ok {
		return found, r.retitle(found)
	}
	return found, nil
}

// describe returns the zero Found for a file that is not to be listed.
func (c fileFinder) describe(rel, cwd string) (Found, error) {
	f := Found{Chat: Chat{ID: c.reader.idOf(rel)}}
	info, err := os.Lstat(filepath.Join(c.store.root, rel))
	if err != nil || !info.Mode().IsRegular() || c.store.layout.checkID(f.ID) != nil {
		return Found{}, err
	}
	if ok, err := c.reader.describe(rel, cwd, &f); !ok || err != nil {
		return Found{}, err
	}
	f.Title, f.Updated = oneLine(f.Title), info.ModTime()
	return f, nil
}

// oneLine shortens a title, and leaves out what would steer a terminal.
func oneLine(text string) string {
	const longest = 80
	words := strings.FieldsFunc(text[:min(len(text), peekSize)], func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	})
	line := []rune(strings.Join(words, " "))
	if len(line) > longest {
		line = append(line[:longest-1], '…')
	}
	return string(line)
}
