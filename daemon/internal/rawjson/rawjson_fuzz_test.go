package rawjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

func decodeJSON(t *testing.T, raw []byte) (v any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil || !json.Valid(raw) {
		t.Fatalf("%q is not JSON: %v", raw, err)
	}
	return v
}

// asObject takes anything but an object for an empty one.
func asObject(v any) map[string]any {
	if object, ok := v.(map[string]any); ok {
		return object
	}
	return map[string]any{}
}

// An edit of the text must mean the same as that edit of the decoded value.
func FuzzRawJSON(f *testing.F) {
	for _, raw := range []string{
		`{}`, ` { "a" : [1, {"a": "}"}] , "b\"" : -1e3 } `, `{"a":1,"\u0061":2,"a":3}`, `[{"a":1}]`, `"{}"`, `null`,
		`{"_meta":{"theirs":true,"acpmux":0}}`, `{"_meta":7}`, `{"x":{"_meta":{"nested":1}}}`, `[{"_meta":{"x":1}}]`,
		`{"\u005fmeta":{"escaped":1}}`, `{"_meta":{"first":1},"_meta":{"last":2}}`,
	} {
		f.Add([]byte(raw), "a", []byte(`{"seq":1}`))
		f.Add([]byte(raw), "b\"", []byte(` "\\" `))
	}
	f.Fuzz(func(t *testing.T, raw []byte, name string, value []byte) {
		// Decoding turns every broken character into this one, so such a name equals many.
		if !json.Valid(raw) || !json.Valid(value) || strings.ContainsRune(name, utf8.RuneError) {
			return
		}
		expect := func(edit string, got []byte, want any) {
			t.Helper()
			if !reflect.DeepEqual(decodeJSON(t, got), want) {
				t.Errorf("%s made %s of %s; want %v", edit, got, raw, want)
			}
		}
		parsed := gjson.ParseBytes(raw)

		want := decodeJSON(t, raw)
		asObject(want)[name] = decodeJSON(t, value)
		expect("setting a member", With(raw, name, value), want)

		object := asObject(decodeJSON(t, raw))
		meta := asObject(object["_meta"])
		meta["acpmux"], object["_meta"] = decodeJSON(t, value), meta
		expect("adding to _meta", AppendObject(nil, parsed, MetaOf(parsed, value)), object)

		expect("listing", Array(nil, [][]byte{raw, value}, nil), []any{decodeJSON(t, raw), decodeJSON(t, value)})
	})
}
