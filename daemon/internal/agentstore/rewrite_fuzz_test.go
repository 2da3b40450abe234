package agentstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// decodeRecords returns the value of each line, or false if one is not JSON.
func decodeRecords(text string) (records []any, ok bool) {
	for line := range strings.Lines(text) {
		var record any
		decoder := json.NewDecoder(strings.NewReader(line))
		decoder.UseNumber()
		if !json.Valid([]byte(line)) || decoder.Decode(&record) != nil {
			return nil, false
		}
		records = append(records, record)
	}
	return records, true
}

// respell writes valid JSON as the agents do: with no spaces, and with only the escapes that JSON
// demands. It passes each string through change, with its key if it is a member's value. It returns
// false if an object has one key twice, which no agent writes.
func respell(text string, change func(key, s string) string) (string, bool) {
	var out strings.Builder
	decoder, unique := json.NewDecoder(strings.NewReader(text)), true
	decoder.UseNumber()
	var value func(key string) (json.Token, error)
	value = func(key string) (json.Token, error) {
		token, err := decoder.Token()
		switch token := token.(type) {
		case string:
			out.WriteString(quote(change(key, token)))
		case json.Delim:
			out.WriteRune(rune(token))
			var keys []string
			for comma := ""; decoder.More(); comma = "," {
				out.WriteString(comma)
				name := ""
				if token == '{' {
					next, _ := value("") // the text is valid
					name = next.(string)
					unique, keys = unique && !slices.Contains(keys, name), append(keys, name)
					out.WriteByte(':')
				}
				_, _ = value(name)
			}
			end, _ := decoder.Token()
			fmt.Fprint(&out, end)
		case bool, json.Number:
			fmt.Fprint(&out, token)
		case nil:
			if err == nil {
				out.WriteString("null")
			}
		}
		return token, err
	}
	for {
		if _, err := value(""); errors.Is(err, io.EOF) {
			return out.String(), unique
		}
		out.WriteByte('\n')
	}
}

func quote(s string) string {
	out := []byte{'"'}
	for _, c := range []byte(s) {
		if i := strings.IndexByte("\"\\\b\f\n\r\t", c); i >= 0 {
			out = append(out, '\\', `"\bfnrt`[i])
		} else if c < ' ' {
			out = fmt.Appendf(out, `\u%04x`, c)
		} else {
			out = append(out, c)
		}
	}
	return string(out) + `"`
}

// renameFolders is the rule on a decoded string.
func renameFolders(s string, dirs []dirChange) string {
	var out strings.Builder
	for s != "" {
		i := slices.IndexFunc(dirs, func(d dirChange) bool {
			rest, ok := strings.CutPrefix(s, d.old)
			return ok && (rest == "" || !continuesName(rest[0]))
		})
		taken, put := s[:1], s[:1]
		if i >= 0 {
			taken, put = dirs[i].old, dirs[i].new
		}
		out.WriteString(put)
		s = s[len(taken):]
	}
	return out.String()
}

// moveRollout is [rolloutEdit] on decoded records.
func moveRollout(records []any, cwd string) (moved []any) {
	set := func(object map[string]any, key string, value any) {
		if _, has := object[key]; has {
			object[key] = value
		}
	}
	for _, record := range records {
		object, _ := record.(map[string]any)
		payload, _ := object["payload"].(map[string]any)
		if object["type"] == "event_msg" && payload["type"] == "thread_settings_applied" {
			continue
		}
		if object["type"] == "session_meta" {
			if _, inherits := payload["history_base"].(map[string]any); inherits {
				set(payload, "history_base", nil)
				set(object, "ordinal", json.Number("0"))
			}
			set(payload, "cwd", cwd)
			set(payload, "runtime_workspace_roots", []any{cwd})
		}
		moved = append(moved, record)
	}
	return moved
}

// Editing the text through a window of any size must equal editing the decoded records.
func FuzzRewrite(f *testing.F) {
	f.Add(`{"a":"/h/p /h/p2 /h/p/memory/x\n/h/p","/h/p":["/h/p",1,null],"thinking":"/h/p \" /h/p \\","b":"/h/p"}`, "h/p", "home/b", uint8(1))
	f.Add(`{"text":"{\"thinking\":\"/h/\"\\"}`+"\n"+`{"thinking":["/h/\"\\"]}`, `h/"\`, "<é>\t", uint8(40))
	f.Add(`{"a":"/h/\u2028"}`, "h/\u2028", "b", uint8(9))
	f.Add(`{"said \"thinking":"/h"}`, "h", "b", uint8(3))
	f.Add(`{"ordinal":7, "type":"session_meta","payload":{"history_base":{"n":1},"c\u0077d" : "/h","runtime_workspace_roots":["/h","/x"]}}
{"type":"event_msg","payload":{"type":"thread_settings_applied"}}
{"type":"turn_context","payload":{"cwd":"/h"}}`, "h", "b", uint8(200))
	f.Fuzz(func(t *testing.T, text, from, to string, window uint8) {
		text = strings.TrimSuffix(text, "\n") + "\n"
		records, ok := decodeRecords(text)
		if !ok || !utf8.ValidString(from) || !utf8.ValidString(to) {
			return
		}
		written, unique := respell(text, func(_, s string) string { return s })
		if !unique {
			return
		}
		apply := func(e edit, text string) string {
			var out strings.Builder
			if err := e.apply(&out, strings.NewReader(text), int(window)+1); err != nil {
				t.Fatal(err)
			}
			return out.String()
		}

		dirs := []dirChange{{"/" + from + "/memory", "/m"}, {"/" + from, "/" + to}}
		want, _ := respell(text, func(key, s string) string {
			// The rewriter does not look behind a quote, so it also spares a key that ends like this.
			if key == "thinking" || strings.HasSuffix(key, `"thinking`) {
				return s
			}
			return renameFolders(s, dirs)
		})
		if got := apply(edit{dirs: dirs, sealed: `"thinking":"`}, written); got != want {
			t.Errorf("renaming folders made\n%q; want\n%q", got, want)
		}

		edited := apply(rolloutEdit("/"+to), text)
		if got, ok := decodeRecords(edited); !ok || !reflect.DeepEqual(got, moveRollout(records, "/"+to)) {
			t.Errorf("moving a rollout made %q", edited)
		}
	})
}
