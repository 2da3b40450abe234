package chatlog

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/jsonrpc"
)

// ErrDamaged means that a log holds a line that is not its next record.
var ErrDamaged = errors.New("damaged chat log")

// CatchUp checks and folds the whole lines of the log at path that s has not
// seen, and returns how many bytes follow the last of them.
func (s *State) CatchUp(path string) (torn int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	lines := newLineReader(f, s.Size, math.MaxInt64)
	for {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			return int64(len(line)), nil
		}
		if err == nil {
			err = s.applyLine(bytes.TrimSpace(line), lines.offset)
		}
		if err != nil {
			return 0, fmt.Errorf("after record %d, at byte %d: %w", s.LastSeq, s.Size, err)
		}
	}
}

func (s *State) applyLine(line []byte, end int64) error {
	if len(line) == 0 {
		s.Size = end
		return nil
	}
	if !jsonrpc.ValidJSON(line) {
		return fmt.Errorf("%w: the line is not JSON", ErrDamaged)
	}
	e, err := parse(line)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if e.Seq <= s.LastSeq {
		return fmt.Errorf("%w: seq goes back to %d", ErrDamaged, e.Seq)
	}
	s.apply(e, end)
	return nil
}

// A checkpoint is one line of JSON followed by the spent index. It is written
// only for flushed bytes, and is not flushed itself: a bad one is ignored.
type checkpoint struct {
	State    State  `json:"state"`
	SpentCRC uint32 `json:"spentCrc"`
}

var checkpointFormat = durable.Format[checkpoint]{Name: "baton.checkpoint", Version: 1}

const checkpointFile = "checkpoint"

// Checkpoint saves s for the log in dir, whose first s.Size bytes must be flushed.
func (s *State) Checkpoint(dir string) error {
	data, err := checkpointFormat.Marshal(checkpoint{*s, crc32.ChecksumIEEE(s.spent)})
	if err != nil {
		return err
	}
	path := filepath.Join(dir, checkpointFile)
	if err := os.WriteFile(path+".new", append(data, s.spent...), durable.FileMode); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// LoadCheckpoint returns the saved state of a log of this size, or the zero State.
func LoadCheckpoint(dir string, size int64) State {
	data, _ := os.ReadFile(filepath.Join(dir, checkpointFile)) // none reads as a bad one
	head, spent, _ := bytes.Cut(data, []byte("\n"))
	c, err := checkpointFormat.Unmarshal(head)
	if err != nil || c.SpentCRC != crc32.ChecksumIEEE(spent) || c.State.Size > size {
		return State{}
	}
	c.State.spent = spent
	return c.State
}
