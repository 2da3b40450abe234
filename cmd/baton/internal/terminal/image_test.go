package terminal

import (
	"os"
	"slices"
	"testing"
)

func TestOnlyAPathNamesAnImage(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", ".")
	for _, name := range []string{"a.png", "my shot.JPG"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for text, want := range map[string][]string{
		"see ./a.png, and ./a.png.":                             {"./a.png"},
		`./my\ shot.JPG '~/my shot.JPG' ~/a.png`:                {"./my shot.JPG", "my shot.JPG", "a.png"},
		"a.png @./a.png `./a.png` ./b.png ./a.pngs ./a.png.bak": nil,
	} {
		if got := imagesIn(text); !slices.Equal(got, want) {
			t.Errorf("%q names %q", text, got)
		}
	}
}
