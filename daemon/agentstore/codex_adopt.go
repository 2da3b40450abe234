package agentstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"

	"github.com/tidwall/gjson"

	"baton/daemon/durable"
)

// ready turns a paginated rollout into a legacy one that stands alone. Its forks
// point into it by byte offset and would lose their past once it changes or
// leaves, so they are first given their own copy in the same way.
func (r codexReader) ready(ctx context.Context, rel, aside string) error {
	head, err := readHead(filepath.Join(r.root, rel), headerSize)
	if err != nil {
		return err
	}
	if _, err := vetRollout(head); err != nil || !isPaginated(head) {
		return err
	}
	forks, err := r.forks(r.idOf(rel))
	if err != nil {
		return err
	}
	for _, fork := range forks {
		if err := r.writer(ctx, fork, r.idOf(fork)); err != nil {
			return err
		}
		if err := r.ready(ctx, fork, aside); err != nil {
			return err
		}
	}
	return r.convert(rel, aside)
}

// rollouts returns the rollouts, archived or not, whose id matches a pattern.
func (r codexReader) rollouts(id string) ([]string, error) {
	active, err := glob(r.root, r.transcript().names(id))
	if err != nil {
		return nil, err
	}
	archived, err := glob(r.root, r.strays[0].names(id))
	return append(active, archived...), err
}

func (r codexReader) forks(id string) ([]string, error) {
	all, err := r.rollouts("*")
	if err != nil {
		return nil, err
	}
	var forks []string
	for _, rel := range all {
		if r.idOf(rel) <= id { // ids begin with the time, and a fork is the younger
			continue
		}
		// The pointer follows the system prompt; the parent's id comes early too.
		head, err := readHead(filepath.Join(r.root, rel), peekSize)
		if err == nil && gjson.GetBytes(head, "payload.forked_from_id").Exists() {
			head, err = readHead(filepath.Join(r.root, rel), headerSize)
		}
		if unlessAbsent(err) != nil {
			return nil, err
		}
		if gjson.GetBytes(head, historyBase+".thread_id").Str == id {
			forks = append(forks, rel)
		}
	}
	return forks, nil
}

// convert replaces a rollout in one rename, after copying it into aside.
func (r codexReader) convert(rel, aside string) error {
	file, original := filepath.Join(r.root, rel), filepath.Join(aside, "adopted", path.Base(rel))
	temp, err := tempBeside(file, r.idOf(rel))
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	err = r.withHistory(rel, math.MaxInt64, func(header []byte, records io.Reader) error {
		return create(temp, func(out *os.File) error {
			return rolloutEdit("").apply(out, &mender{r: io.MultiReader(bytes.NewReader(header), records)}, windowSize)
		})
	})
	if err != nil {
		return err
	}
	if err := vacate(original); err != nil {
		return err
	}
	if err := errors.Join(copyTree(file, original), syncTree(temp)); err != nil {
		return err
	}
	return durable.Rename(temp, file)
}

// withHistory calls use with a rollout's header, and with the records that it
// inherits followed by its own up to the offset end.
func (r codexReader) withHistory(rel string, end int64, use func(header []byte, records io.Reader) error) error {
	head, err := readHead(filepath.Join(r.root, rel), headerSize)
	if err != nil {
		return err
	}
	header := head[:bytes.IndexByte(head, '\n')+1]
	if len(header) == 0 {
		return fmt.Errorf("the first record of %q is damaged or over %d KiB", rel, headerSize>>10)
	}
	f, err := os.Open(filepath.Join(r.root, rel))
	if err != nil {
		return err
	}
	defer f.Close()
	own := io.NewSectionReader(f, int64(len(header)), end-int64(len(header)))
	base := gjson.GetBytes(header, historyBase)
	if !base.IsObject() {
		return use(header, own)
	}
	var parents []string
	parent := base.Get("thread_id").Str
	if r.checkID(parent) == nil && parent < r.idOf(rel) { // older, so this ends
		if parents, err = r.rollouts(parent); err != nil {
			return err
		}
	}
	if len(parents) == 0 {
		return fmt.Errorf("chat %s is a fork of %.40q, which holds its earlier turns and is not on this machine", r.idOf(rel), parent)
	}
	return r.withHistory(parents[0], base.Get("end_byte_offset").Int(), func(_ []byte, inherited io.Reader) error {
		return use(header, io.MultiReader(inherited, own))
	})
}
