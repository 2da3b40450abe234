package chatlog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"baton/daemon/durable"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// File is the name of the log in its chat's folder.
const File = "events.ndjson"

const (
	// checkpointEvery is how far a flushed log may run ahead of its checkpoint.
	checkpointEvery = 256 << 10
	// flushEvery bounds the tail that start-up folds after a crash in mid-turn.
	flushEvery = 16 << 20
	keptBuffer = 256 << 10
)

// A Log is one chat's log. It is not safe for concurrent use; a [View] is.
type Log struct {
	State State // read only

	dir          string
	file         *os.File // open during a write, and between writes if keepOpen
	keepOpen     bool
	flushed      int64
	checkpointed int64
	buf          []byte
	entries      []Entry
}

// Create makes the folder dir with an empty log in it. The caller flushes both entries.
func Create(dir string) (*Log, error) {
	l := &Log{dir: dir}
	if err := os.Mkdir(dir, durable.DirMode); err != nil {
		return l, err
	}
	return l, os.WriteFile(l.Path(), nil, durable.FileMode)
}

// Open folds the log in dir, which must exist, and cuts off a half-written last
// line. After an error the Log can still show what precedes the fault.
func Open(dir string) (*Log, error) {
	l := &Log{dir: dir}
	info, err := os.Stat(l.Path())
	if err != nil {
		return l, err
	}
	l.State = LoadCheckpoint(dir, info.Size())
	l.flushed, l.checkpointed = l.State.Size, l.State.Size
	if l.State.Size == info.Size() {
		return l, nil
	}
	torn, err := l.State.CatchUp(l.Path())
	if err != nil {
		return l, fmt.Errorf("%s: %w", l.Path(), err)
	}
	if torn > 0 {
		err = os.Truncate(l.Path(), l.State.Size)
	}
	return l, err
}

// Path returns the log's file.
func (l *Log) Path() string { return filepath.Join(l.dir, File) }

// Mux returns a record of the daemon's own.
func Mux(kind string, msg any) protocol.Record {
	return protocol.Record{Dir: protocol.DirMux, Kind: kind, Msg: rawjson.Must(msg)}
}

// Append numbers, writes and folds records, all or none. They survive the end
// of the process, but not a power cut. The entries are valid until the next write.
func (l *Log) Append(records ...protocol.Record) ([]Entry, error) {
	return l.write(records, l.State.Size-l.flushed > flushEvery)
}

// Commit is Append for records that may be acknowledged once it returns.
func (l *Log) Commit(records ...protocol.Record) ([]Entry, error) {
	return l.write(records, true)
}

// Flush makes the first State.Size bytes survive a power cut.
func (l *Log) Flush() error {
	if l.flushed == l.State.Size {
		return nil
	}
	_, err := l.Commit()
	return err
}

// KeepOpen spares the writes until [Log.Rest] the opening of the file. Otherwise
// a log holds no descriptor.
func (l *Log) KeepOpen() { l.keepOpen = true }

func (l *Log) write(records []protocol.Record, flush bool) (_ []Entry, err error) {
	if l.file == nil {
		if l.file, err = os.OpenFile(l.Path(), os.O_WRONLY, 0); err != nil {
			return nil, err
		}
	}
	if !l.keepOpen {
		defer func() {
			_ = l.file.Close() // only a flush says that the records are safe
			l.file = nil
		}()
	}
	buf, entries, now := l.buf[:0], l.entries[:0], time.Now().UnixMilli()
	for i, r := range records {
		r.Seq = l.State.LastSeq + int64(i) + 1
		if r.At == 0 {
			r.At = now
		}
		start := len(buf)
		buf = append(appendRecord(buf, r), '\n')
		entries = append(entries, Entry{r.Seq, r.At, r.Dir, r.Kind, buf[start : len(buf)-1]})
	}
	if _, err = l.file.WriteAt(buf, l.State.Size); err == nil && flush {
		err = durable.Sync(l.file)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot write the chat's log: %w", err), l.file.Truncate(l.State.Size))
	}
	for _, e := range entries {
		l.State.apply(e, l.State.Size+int64(len(e.Line))+1)
	}
	l.buf, l.entries = buf, entries
	if cap(buf) > keptBuffer {
		l.buf, l.entries = nil, nil
	}
	if flush {
		l.flushed = l.State.Size
		l.checkpoint(checkpointEvery)
	}
	return entries, nil
}

// checkpoint saves the state if it is gap bytes ahead. A failure only costs time.
func (l *Log) checkpoint(gap int64) {
	if l.State.Size-l.checkpointed >= gap && l.State.Checkpoint(l.dir) == nil {
		l.checkpointed = l.State.Size
	}
}

// Rest flushes the log, saves a checkpoint and closes the file.
func (l *Log) Rest() error {
	err := l.Flush()
	if err == nil {
		l.checkpoint(1)
	}
	if l.file != nil {
		err = errors.Join(err, l.file.Close())
	}
	l.file, l.keepOpen, l.buf, l.entries = nil, false, nil, nil
	return err
}
