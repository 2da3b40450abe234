package daemon

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Agents' messages pass through as text, so that fields unknown to us survive
// and no update is decoded. These functions edit JSON that is known to be valid.

// A member is a name and its raw value.
type member struct {
	name  string
	value []byte
}

// appendObject appends object with these members in place of its own of the
// same names. Anything but an object counts as an empty one.
func appendObject(out []byte, object gjson.Result, members ...member) []byte {
	out = append(out, '{')
	for _, m := range members {
		out = append(append(append(gjson.AppendJSONString(out, m.name), ':'), m.value...), ',')
	}
	if object.IsObject() {
		for key, value := range object.ForEach {
			if !slices.ContainsFunc(members, func(m member) bool { return m.name == key.Str }) {
				out = append(append(append(append(out, key.Raw...), ':'), value.Raw...), ',')
			}
		}
	}
	out[len(out)-1] = '}'
	return out
}

// withMember sets one member of an object, and returns anything else as it is.
func withMember(raw []byte, name string, value []byte) []byte {
	if object := gjson.ParseBytes(raw); object.IsObject() {
		return appendObject(nil, object, member{name, value})
	}
	return raw
}

// metaOf returns the "_meta" of object with the daemon's part added.
func metaOf(object gjson.Result, ours []byte) member {
	var theirs gjson.Result
	// These searches are far cheaper than the loop. A key may be spelt with escapes, and the last of two counts.
	if strings.Contains(object.Raw, `"_meta"`) || strings.Contains(object.Raw, `\u00`) {
		for key, value := range object.ForEach {
			if key.Str == "_meta" {
				theirs = value
			}
		}
	}
	return member{"_meta", appendObject(make([]byte, 0, len(ours)+16), theirs, member{"acpmux", ours})}
}

func appendArray(out []byte, elements [][]byte) []byte {
	size := len(elements) + 64
	for _, e := range elements {
		size += len(e)
	}
	out = append(slices.Grow(out, size), '[')
	for i, e := range elements {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, e...)
	}
	return append(out, ']')
}

// mustJSON encodes one of our own types, whose raw members were validated.
func mustJSON(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
