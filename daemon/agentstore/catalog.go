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
// can adopt one. It reads only the heads and tails of their files. It knows
// nothing of Baton's own chats, which the caller leaves out by id.
type Catalog struct {
	store  *fileStore
	reader catalogReader
}

// A catalogReader reads one agent's transcripts. Paths are relative to the root.
type catalogReader interface {
	// candidates returns the transcripts that may belong to a folder.
	candidates(cwd string) ([]string, error)
	// named returns the transcripts of chats whose id may begin with prefix.
	named(prefix string) ([]string, error)
	// idOf returns the id in a transcript's name.
	idOf(rel string) string
	// describe fills in Cwd and Title. It reports false for a file that is no
	// person's chat, or that belongs to a folder other than a non-empty cwd.
	describe(rel, cwd string, f *Found) (bool, error)
	// retitle applies titles that are kept outside the transcripts.
	retitle(found []Found) error
	// ready makes the chat one that the ACP adapter can load and continue.
	ready(ctx context.Context, rel, aside string) error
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

// OpenCatalog returns the catalog of the agent with the environment env. Only
// "claude" and "codex" have one, since the other agents leave no sign that a
// chat is open; any other family gives [ErrNoStore].
func OpenCatalog(family string, env []string) (*Catalog, error) {
	s, err := openFiles(family, env)
	switch {
	case err != nil:
		return nil, err
	case s.layout == &claude:
		return &Catalog{s, claudeReader{s}}, nil
	case s.layout == &codex:
		return &Catalog{s, codexReader{s}}, nil
	}
	return nil, fmt.Errorf("%w to adopt from for agent family %q", ErrNoStore, family)
}

// List returns the chats of a folder, newest first.
func (c *Catalog) List(ctx context.Context, cwd string) ([]Found, error) {
	cwd = resolved(cwd)
	files, err := c.reader.candidates(cwd)
	if err != nil {
		return nil, err
	}
	return c.describeAll(ctx, files, cwd)
}

// Find returns the chat, of any folder, whose id is or begins with prefix. It
// gives [ErrNotFound] if there is none, and [ErrAmbiguous] if there are several.
func (c *Catalog) Find(ctx context.Context, prefix string) (Found, error) {
	var files []string
	if plainID.MatchString(prefix) {
		var err error
		if files, err = c.reader.named(strings.ToLower(prefix)); err != nil {
			return Found{}, err
		}
	}
	found, err := c.describeAll(ctx, files, "")
	if err != nil {
		return Found{}, err
	}
	if i := slices.IndexFunc(found, func(f Found) bool { return f.ID == prefix }); i >= 0 {
		return found[i], nil
	}
	switch len(found) {
	case 0:
		return Found{}, fmt.Errorf("%w: %s has none whose id begins with %.140q", ErrNotFound, c.store.name, prefix)
	case 1:
		return found[0], nil
	}
	return Found{}, fmt.Errorf("%w: %q begins %d of %s's, such as %s and %s: give more of it",
		ErrAmbiguous, prefix, len(found), c.store.name, found[0].ID, found[1].ID)
}

func (s *fileStore) named(prefix string) ([]string, error) {
	return glob(s.root, s.transcript().names(prefix+"*"))
}

// describeAll returns the chats in files, newest first and each id once.
func (c *Catalog) describeAll(ctx context.Context, files []string, cwd string) ([]Found, error) {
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
	return found, c.reader.retitle(found)
}

// describe returns the zero Found for a file that is not to be listed.
func (c *Catalog) describe(rel, cwd string) (Found, error) {
	f := Found{Chat: Chat{ID: c.reader.idOf(rel)}}
	info, err := os.Lstat(filepath.Join(c.store.root, rel))
	if err != nil || !info.Mode().IsRegular() || c.store.checkID(f.ID) != nil {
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

// Adopt readies a chat for its first session/load. If it
// has to convert a file it keeps the original in aside, the chat's folder for
// [Store.SetAside]. The agent's own CLI can still resume the chat afterwards.
func (c *Catalog) Adopt(ctx context.Context, chat Chat, aside string) error {
	s := c.store
	if err := s.checkID(chat.ID); err != nil {
		return err
	}
	rel, err := s.pickTranscript(s.root, chat.ID, s.likelyProject(chat.Cwd))
	if err != nil {
		return err
	} else if rel == "" {
		return fmt.Errorf("%w: %s has none with the id %s", ErrNotFound, s.name, chat.ID)
	}
	return c.reader.ready(ctx, rel, aside)
}
