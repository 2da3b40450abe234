// Package rawjson edits JSON that is known to be valid, as text. Agents' messages
// pass through it, so that fields unknown to us survive and no update is decoded.
package rawjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Member is a name and its raw value.
type Member struct {
	Name  string
	Value []byte
}

// AppendObject appends object with these members in place of its own of the
// same names. Anything but an object counts as an empty one.
func AppendObject(out []byte, object gjson.Result, members ...Member) []byte {
	out = append(out, '{')
	for _, m := range members {
		out = append(append(append(gjson.AppendJSONString(out, m.Name), ':'), m.Value...), ',')
	}
	if object.IsObject() {
		for key, value := range object.ForEach {
			if !slices.ContainsFunc(members, func(m Member) bool { return m.Name == key.Str }) {
				out = append(append(append(append(out, key.Raw...), ':'), value.Raw...), ',')
			}
		}
	}
	out[len(out)-1] = '}'
	return out
}

// With sets one member of an object, and returns anything else as it is.
func With(raw []byte, name string, value []byte) []byte {
	if object := gjson.ParseBytes(raw); object.IsObject() {
		return AppendObject(nil, object, Member{name, value})
	}
	return raw
}

// MetaOf returns the "_meta" of object with the daemon's part added.
func MetaOf(object gjson.Result, ours []byte) Member {
	var theirs gjson.Result
	// These searches are far cheaper than the loop. A key may be spelt with escapes, and the last of two counts.
	if strings.Contains(object.Raw, `"_meta"`) || strings.Contains(object.Raw, `\u00`) {
		for key, value := range object.ForEach {
			if key.Str == "_meta" {
				theirs = value
			}
		}
	}
	return Member{"_meta", AppendObject(make([]byte, 0, len(ours)+16), theirs, Member{"acpmux", ours})}
}

// Array returns an array of these elements, between two other pieces of text.
func Array(before []byte, elements [][]byte, after []byte) []byte {
	return slices.Concat(before, []byte("["), bytes.Join(elements, []byte(",")), []byte("]"), after)
}

// Must encodes one of our own types, whose raw members were validated.
func Must(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
