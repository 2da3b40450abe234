package store

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestASecretIsReadAsAnEditorSavedIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	check(t, os.WriteFile(file, []byte("\ufeffsesame\r\n"), 0o600))
	options, err := NATS{TokenFile: file}.options()
	check(t, err)
	var o nats.Options
	for _, set := range options {
		check(t, set(&o))
	}
	if token := o.TokenHandler(); token != "sesame" {
		t.Errorf("the token is %q", token)
	}
}
