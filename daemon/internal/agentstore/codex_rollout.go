package agentstore

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"
)

// The forms of a rollout's file.
const (
	plainRollout      = ".jsonl"
	compressedRollout = ".jsonl.zst"
)

// A rollout is a file named rollout-TIME-THREAD.jsonl, or rollout-TIME-THREAD_ID.jsonl.
type rollout struct {
	root, rel string
	time      string
	thread    string
	id        string // the thread's own, in its first rollout
	form      string
}

var rolloutName = regexp.MustCompile(`^rollout-(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d)-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?(\..*)$`)

func parseRollout(root, rel string) (r rollout, ok bool) {
	m := rolloutName.FindStringSubmatch(path.Base(rel))
	if m == nil {
		return r, false
	}
	return rollout{root, rel, m[1], m[2], cmp.Or(m[3], m[2]), m[4]}, true
}

func (r rollout) local() string { return filepath.Join(r.root, r.rel) }

func (r rollout) archived() bool { return !strings.HasPrefix(r.rel, "sessions/") }

// firstRel returns where Codex would keep the thread's first rollout.
func (r rollout) firstRel() string {
	day, _, _ := strings.Cut(r.time, "T")
	return path.Join("sessions", strings.ReplaceAll(day, "-", "/"), "rollout-"+r.time+"-"+r.thread+plainRollout)
}

// mayFollow reports whether the rollout can be younger than the one with that id.
// Ids of version 7 begin with the time, and early Codexes made others.
func (r rollout) mayFollow(id string) bool {
	const version = 14
	return r.id > id || id[version] != '7'
}

// read calls use with the rollout's records, uncompressed.
func (r rollout) read(use func(io.Reader) error) error {
	if r.form != plainRollout && r.form != compressedRollout {
		return fmt.Errorf("this chat is in %q, and baton knows only %s and %s files: upgrade baton", r.rel, plainRollout, compressedRollout)
	}
	if info, err := os.Lstat(r.local()); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: put the rollout itself there", r.local())
	}
	f, err := os.Open(r.local())
	if err != nil {
		return err
	}
	defer f.Close()
	if r.form == plainRollout {
		return use(f)
	}
	decoder, err := zstd.NewReader(f, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer decoder.Close()
	return use(decoder)
}

// header returns the rollout's first record, or its first limit bytes.
func (r rollout) header(limit int64) (header []byte, err error) {
	err = r.read(func(records io.Reader) error {
		if header, err = bufio.NewReader(io.LimitReader(records, limit)).ReadBytes('\n'); errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return header, err
}

// rollouts are those of one store, sorted by id. Of several files of one rollout,
// the last is the one that Codex reads.
type rollouts []rollout

func listRollouts(root string) (rollouts, error) {
	archived, err := glob(root, []string{"archived_sessions", "rollout-*"})
	if err != nil {
		return nil, err
	}
	active, err := glob(root, []string{"sessions", "????", "??", "??", "rollout-*"})
	if err != nil {
		return nil, err
	}
	var all rollouts
	for _, rel := range append(archived, active...) {
		if r, ok := parseRollout(root, rel); ok {
			all = append(all, r)
		}
	}
	forms := []string{compressedRollout, plainRollout}
	slices.SortStableFunc(all, func(a, b rollout) int {
		return cmp.Or(cmp.Compare(a.id, b.id), slices.Index(forms, a.form)-slices.Index(forms, b.form))
	})
	return all, nil
}

// of returns the rollouts of a thread.
func (all rollouts) of(thread string) rollouts {
	return slices.DeleteFunc(slices.Clone(all), func(r rollout) bool { return r.thread != thread })
}

// current returns the rollout that each thread goes on in: its youngest.
func (all rollouts) current() map[string]rollout {
	current := map[string]rollout{}
	for _, r := range all {
		current[r.thread] = r
	}
	return current
}

func (all rollouts) withID(id string) (rollout, bool) {
	for _, r := range slices.Backward(all) {
		if r.id == id {
			return r, true
		}
	}
	return rollout{}, false
}

func currentRollout(root, thread string) (rel string, err error) {
	all, err := listRollouts(root)
	return all.current()[thread].rel, err
}

// parentThread returns the thread whose subagent a header belongs to, if any.
func parentThread(header []byte) string {
	return cmp.Or(gjson.GetBytes(header, "payload.parent_thread_id").Str,
		gjson.GetBytes(header, "payload.source.subagent.thread_spawn.parent_thread_id").Str)
}

// family returns a chat's thread and those of its subagents, each after its parent.
func (all rollouts) family(id string) ([]string, error) {
	children := map[string][]string{}
	for thread, r := range all.current() {
		if thread == id || !r.mayFollow(id) {
			continue
		}
		header, err := r.peek()
		if err != nil {
			return nil, err
		}
		parent := parentThread(header)
		children[parent] = append(children[parent], thread)
	}
	family := []string{id}
	for i := 0; i < len(family); i++ {
		family = append(family, slices.Sorted(slices.Values(children[family[i]]))...)
	}
	return family, nil
}

// peek returns the start of the header of what may be another chat's rollout.
// It is empty for a file that is gone or that is no readable rollout, since that
// must not stop this chat. A failing disk is an error all the same.
func (r rollout) peek() ([]byte, error) {
	header, err := r.header(peekSize)
	if _, ofDisk := errors.AsType[*os.PathError](err); ofDisk {
		return nil, unlessAbsent(err)
	}
	return header, nil
}

// A segment is the start of a rollout, as far as it is part of some history.
type segment struct {
	rollout
	head []byte // the header
	end  int64  // in uncompressed bytes
}

const wholeRollout = math.MaxInt64

var errNoBase = errors.New("its earlier turns are in a rollout that is not on this machine")

// lineage returns the segments of the history that ends with r, oldest first.
// With [errNoBase] it returns those that it found.
func (all rollouts) lineage(r rollout) ([]segment, error) {
	var segments []segment
	for end := int64(wholeRollout); len(segments) < len(all); {
		header, err := r.header(longestEdit)
		if err == nil {
			_, err = vetRollout(header)
		}
		if err != nil {
			return nil, err
		}
		segments = slices.Insert(segments, 0, segment{r, header, end})
		base := gjson.GetBytes(header, historyBase)
		if base.Type == gjson.Null {
			return segments, nil
		}
		if end = base.Get("end_byte_offset").Int(); end <= 0 {
			return nil, fmt.Errorf("%q points to its earlier turns in a way that baton does not know: upgrade baton", r.rel)
		}
		var found bool
		if r, found = all.withID(base.Get("thread_id").Str); !found {
			return segments, fmt.Errorf("%w (%.40q)", errNoBase, base.Get("thread_id").Str)
		}
	}
	return nil, fmt.Errorf("%q is damaged: it inherits from itself", r.rel)
}

// write copies the segment to a new, plain file, with head for its header.
func (s segment) write(file string, head []byte) error {
	return create(file, func(out *os.File) error {
		return s.read(func(records io.Reader) error {
			records = io.LimitReader(records, s.end)
			if _, err := io.CopyN(io.Discard, records, int64(len(s.head))); err != nil {
				return err
			}
			if _, err := out.Write(head); err != nil {
				return err
			}
			_, err := io.Copy(out, records)
			return err
		})
	})
}
