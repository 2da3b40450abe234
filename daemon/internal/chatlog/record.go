// Package chatlog owns a chat's append-only log and the state folded from it.
//
// The log is the state. One function, [State.apply], serves live appends,
// start-up and arrivals, so what a daemon believes is always what it would
// believe after a restart. A checkpoint beside the log only saves time.
package chatlog

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// An Entry is a record whose message has not been decoded.
type Entry struct {
	Seq  int64
	At   int64
	Dir  protocol.Dir
	Kind string
	Line []byte // the whole record, without the newline
}

// Msg returns a member of the record's message, or all of it for "".
func (e Entry) Msg(path string) gjson.Result {
	if path == "" {
		return gjson.GetBytes(e.Line, "msg")
	}
	return gjson.GetBytes(e.Line, "msg."+path)
}

// Is reports whether the daemon itself wrote the record, with this kind.
func (e Entry) Is(kind string) bool { return e.Dir == protocol.DirMux && e.Kind == kind }

var errNotRecord = errors.New("not a record with seq, at, dir, kind and msg")

func appendRecord(line []byte, r protocol.Record) []byte {
	line = strconv.AppendInt(append(line, `{"seq":`...), r.Seq, 10)
	line = strconv.AppendInt(append(line, `,"at":`...), r.At, 10)
	line = append(append(append(line, `,"dir":"`...), r.Dir...), `","kind":`...)
	line = append(gjson.AppendJSONString(line, r.Kind), `,"msg":`...)
	return append(append(line, r.Msg...), '}')
}

// parse reads the head of a line, and trusts the rest to be JSON.
func parse(line []byte) (Entry, error) {
	e, ok := parseUsual(line)
	if !ok {
		e, ok = parseAny(line)
	}
	if !ok || e.Seq < 1 || e.Dir != protocol.DirIn && e.Dir != protocol.DirOut && e.Dir != protocol.DirMux {
		return e, errNotRecord
	}
	return e, nil
}

// parseUsual reads a line laid out as appendRecord does it, at a cost that
// does not depend on the message.
func parseUsual(line []byte) (e Entry, ok bool) {
	rest, ok := line, true
	field := func(prefix string, end byte) []byte {
		after, found := bytes.CutPrefix(rest, []byte(prefix))
		n := bytes.IndexByte(after, end)
		if ok = ok && found && n >= 0; !ok {
			return nil
		}
		rest = after[n:]
		return after[:n]
	}
	seq, at := field(`{"seq":`, ','), field(`,"at":`, ',')
	dir, kind := field(`,"dir":"`, '"'), field(`","kind":"`, '"')
	if !ok || !bytes.HasPrefix(rest, []byte(`","msg":`)) || bytes.IndexByte(kind, '\\') >= 0 {
		return e, false
	}
	e = Entry{Dir: protocol.DirIn, Kind: KindAgentChunk, Line: line} // most are, and need no new strings
	if string(dir) != string(e.Dir) || string(kind) != e.Kind {
		e.Dir, e.Kind = protocol.Dir(dir), string(kind)
	}
	var seqErr, atErr error
	e.Seq, seqErr = strconv.ParseInt(string(seq), 10, 63)
	e.At, atErr = strconv.ParseInt(string(at), 10, 64)
	return e, seqErr == nil && atErr == nil
}

func parseAny(line []byte) (Entry, bool) {
	f := gjson.GetManyBytes(line, "seq", "at", "dir", "kind", "msg")
	seq, err := strconv.ParseInt(f[0].Raw, 10, 63)
	e := Entry{Seq: seq, At: f[1].Int(), Dir: protocol.Dir(f[2].Str), Kind: f[3].Str, Line: line}
	return e, err == nil && line[0] == '{' && f[1].Type == gjson.Number && f[3].Type == gjson.String && f[4].Exists()
}

// Clip returns the first n characters of text, and keeps no hold on the rest.
func Clip(text string, n int) string { return fmt.Sprintf("%.*s", n, text) }

// Notice returns a record that tells the person something.
func Notice(format string, args ...any) protocol.Record {
	return Mux(protocol.KindNotice, protocol.Notice{Text: fmt.Sprintf(format, args...)})
}
