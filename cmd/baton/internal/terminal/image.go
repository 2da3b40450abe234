package terminal

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"baton/daemon/protocol"
)

// maxImages is the most bytes of images in a prompt, which base64 makes a third larger.
const maxImages = (protocol.MaxPrompt - MaxPrompt) / 4 * 3

// imagePath matches a path as it is typed, or as a terminal writes a file that is dropped on it.
// A bare name is not one: it means a file in the chat's folder, and sends nothing from here.
var (
	imagePath = regexp.MustCompile(`(?i)(?:^|\s)(?:'(` + imageDir + `[^'\n]*` + imageEnd + `)'|"(` + imageDir + `[^"\n]*` + imageEnd + `)"|(` +
		imageDir + `(?:\\.|[^\s\\])*` + imageEnd + `)([\w./-]*))`)
	escaped = regexp.MustCompile(`\\(.)`)
)

const (
	imageDir = `(?:~|\.\.?)?/`
	imageEnd = `\.(?:png|jpe?g|gif|webp)`
)

// imagesIn returns the image files on this machine that a prompt names.
func imagesIn(text string) (paths []string) {
	for _, match := range imagePath.FindAllStringSubmatch(text, -1) {
		if strings.Trim(match[4], ".") != "" { // the name goes on
			continue
		}
		path := match[1] + match[2] + escaped.ReplaceAllString(match[3], "$1")
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(os.Getenv("HOME"), rest)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// A block is an ACP content block.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	MimeType string `json:"mimeType,omitempty"`
	Data     []byte `json:"data,omitempty"`
}

// withImages returns the blocks of a prompt.
func withImages(text string, paths []string) ([]json.RawMessage, error) {
	if at := imagePath.FindStringIndex(text); len(paths) > 0 && at != nil && at[0] == 0 && text[0] == '/' {
		text = "Image: " + text // or the agent would take it for a command
	}
	var blocks []json.RawMessage
	var size int64
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		} else if size += info.Size(); size > maxImages {
			return nil, fmt.Errorf("a prompt may hold %d MiB of images: make %s smaller", maxImages>>20, path)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		kind := http.DetectContentType(data)
		if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
			return nil, fmt.Errorf("%s is no PNG, JPEG, GIF or WebP image: put its path in backticks to only name it", path)
		}
		blocks = append(blocks, encode(block{Type: "image", MimeType: kind, Data: data}))
	}
	return append(blocks, encode(block{Type: "text", Text: text})), nil
}
