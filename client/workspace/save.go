package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"
)

// save keeps the uncommitted work that a swap replaces under ref, as two
// commits on top of head: the index, and then the files.
func (r *repo) save(ctx context.Context, ref, head string, work []change) error {
	pr, pw := io.Pipe()
	var g errgroup.Group
	g.Go(func() error {
		w := bufio.NewWriter(pw)
		err := errors.Join(r.writeSaveScript(w, ref, head, work), w.Flush())
		return errors.Join(err, pw.Close())
	})
	err := r.run(ctx, pr, nil, "fast-import", "--quiet", "--force", "--done", "--date-format=now")
	return errors.Join(err, pr.Close(), g.Wait())
}

// writeSaveScript writes the input of git fast-import. Errors in writing are
// left for w's Flush to report.
func (r *repo) writeSaveScript(w *bufio.Writer, ref, head string, work []change) error {
	begin := func(message, parent string) {
		fmt.Fprintf(w, "commit %s\ncommitter Baton <baton@localhost> now\ndata %d\n%s\n", ref, len(message), message)
		if parent != "" {
			fmt.Fprintf(w, "from %s\n", parent)
		}
		for _, c := range work {
			fmt.Fprintf(w, "D %s\n", quoteForGit(c.Path))
		}
	}
	begin("The index before a chat arrived", head)
	for _, c := range work {
		if c.Index.Mode != "" && !c.Index.Intent {
			fmt.Fprintf(w, "M %s %s %s\n", c.Index.Mode, c.Index.ID, quoteForGit(c.Path))
		}
	}
	begin("The files before a chat arrived", "")
	for _, c := range work {
		if !c.Work.isBlob() {
			continue
		}
		b, err := openBlob(r.tree().abs(c.Path))
		if err != nil || b.ReadCloser == nil {
			return errors.Join(errTouched(c.Path), err)
		}
		fmt.Fprintf(w, "M %s inline %s\ndata %d\n", b.mode, quoteForGit(c.Path), b.size)
		_, err = io.CopyN(w, b, b.size)
		if err = errors.Join(err, b.Close()); err != nil {
			return err
		}
	}
	_, err := w.WriteString("\ndone\n")
	return err
}

var gitEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quoteForGit(p treePath) string { return `"` + gitEscapes.Replace(string(p)) + `"` }
