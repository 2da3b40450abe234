package jsonrpc

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"testing"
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
			if got := liftPage(changed).Page; err != nil && got != nil || err == nil && !bytes.Equal(got, want) {
				t.Fatalf("%q was read as %x, and encoding/base64 says %x, %v", changed, got, want, err)
			}
		}
	}
}
