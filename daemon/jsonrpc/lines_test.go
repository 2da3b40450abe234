package jsonrpc

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"baton/daemon/protocol"
)

func TestPagesAreStandardBase64(t *testing.T) {
	const head, tail = `{"id":1,"result":{"data":"`, `","eof":true}}`
	random := rand.NewChaCha8([32]byte{})
	for size := 1; size < 200; size++ {
		page := make([]byte, size)
		_, _ = random.Read(page) // never fails
		encoded := base64.StdEncoding.EncodeToString(page)
		line := splicePage(nil, Frame{Text: []byte(`{"id":1,"result":{"eof":true}}`), Page: page})
		if string(line) != head+encoded+tail {
			t.Fatalf("%d bytes were sent as %s", size, line)
		}
		for b := range 256 {
			changed := slices.Clone(line)
			changed[len(head)+rand.New(random).IntN(len(encoded))] = byte(b)
			want, err := base64.StdEncoding.DecodeString(string(changed[len(head) : len(head)+len(encoded)]))
			if got := liftPage(changed, always).Page; err != nil && got != nil || err == nil && !bytes.Equal(got, want) {
				t.Fatalf("%q was read as %x, and encoding/base64 says %x, %v", changed, got, want, err)
			}
		}
	}
}

func always(Message) bool { return true }

var fuzzLines = []string{
	`{"id":1,"method":"_acpmux/transfer_write","params":{"path":"a\\","data":"QUJD"}}`,
	`{"result":{"x":["data","QQ=="],"data":"QQ==","eof":true},"id":"7"}`,
	`{"id":1,"result":{"data":"QUJD","eof":true}}`, `{"id":"a","method":"m","params":{"path":"data","data" : "\/\/\/\/"}}`,
	`{"id":1,"error":{"data":"QUJD"},"result":{}}`, `{"id":1,"result":{"data":"QUJD","Data":"AAAA"}}`, `{"method":"m","params":["data","QUJD"]}`,
	`{"id":1,"result":{"data":"QUJD"},"result":{}}`, `[{"data":"QUJD"}]`, `{"id":1,"result":{"data":"QQ`, " \r\n{}\n\nnull\r\n",
}

// FuzzMessage compares the parts of a message, and its page, with what encoding/json finds in the line.
func FuzzMessage(f *testing.F) {
	for _, line := range fuzzLines {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		line, _, _ = bytes.Cut(line, []byte("\n"))
		line = bytes.TrimSpace(line)
		if ValidJSON(line) != json.Valid(line) {
			t.Fatalf("ValidJSON is %t", ValidJSON(line))
		}
		whole, fault := parseMessage(line)
		frame := liftPage(line, always)
		if fault != nil {
			if frame.Page != nil {
				t.Fatalf("a faulty line has the page %x", frame.Page)
			}
			return
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(line, &members); err != nil {
			t.Fatalf("encoding/json finds no object: %v", err)
		}
		if !bytes.Equal(whole.Body, members["params"]) && !bytes.Equal(whole.Body, members["result"]) {
			t.Fatalf("the body is %s", whole.Body)
		}
		lifted, _ := parseMessage(frame.Text)
		var got, want protocol.WriteParams
		gotErr, wantErr := decodeBody(lifted.Body, frame.Page, &got), decodeBody(whole.Body, nil, &want)
		if (gotErr == nil) != (wantErr == nil) || gotErr == nil && (!bytes.Equal(got.Data, want.Data) || got.Path != want.Path) {
			t.Fatalf("got %+v, %v; encoding/json has %+v, %v", got, gotErr, want, wantErr)
		}
	})
}

// FuzzLines writes a frame with a page behind any text, and compares what is read with bytes.Lines and encoding/json.
func FuzzLines(f *testing.F) {
	for _, line := range fuzzLines {
		f.Add([]byte(line), line, uint8(0))
	}
	f.Add([]byte(`{"long":1}`), "data", uint8(200))
	f.Fuzz(func(t *testing.T, text []byte, path string, padding uint8) {
		var stream struct {
			bytes.Buffer
			io.Closer
		}
		stream.Write(slices.Concat(text, bytes.Repeat([]byte("x"), int(padding)<<9), []byte("\n")))
		body, _ := json.Marshal(protocol.WriteParams{Path: path})
		if err := Lines(&stream).Write([]Frame{{Text: Notification("m", body), Page: append([]byte{}, text...)}}); err != nil {
			t.Fatal(err)
		}
		sent, in := bytes.Clone(stream.Bytes()), Lines(&stream)
		var last []byte
		for line := range bytes.Lines(sent) {
			if last = bytes.TrimSpace(line); len(last) > 0 {
				if got, err := in.Read(); err != nil || !bytes.Equal(got.Text, last) {
					t.Fatalf("read %q, %v; want %q", got.Text, err, last)
				}
			}
		}
		var got struct{ Params protocol.WriteParams }
		if err := json.Unmarshal(last, &got); err != nil || !bytes.Equal(got.Params.Data, text) {
			t.Fatalf("%s has the page %x, %v", last, got.Params.Data, err)
		}
	})
}
