package jsonrpc

import (
	"bytes"
	"slices"
	"strings"

	"github.com/segmentio/asm/base64" // the standard one is half the cost of a transfer
	"github.com/tidwall/gjson"
)

// splicePage appends f's text, with its page as the first member of the body.
func splicePage(line []byte, f Frame) []byte {
	if f.Page == nil {
		return append(line, f.Text...)
	}
	body := gjson.GetBytes(f.Text, "params")
	if !body.Exists() {
		body = gjson.GetBytes(f.Text, "result")
	}
	open := body.Index + 1
	line = append(line, f.Text[:open]...)
	line = append(line, `"data":"`...)
	start, size := len(line), base64.StdEncoding.EncodedLen(len(f.Page))
	line = slices.Grow(line, size+len(f.Text))[:start+size]
	base64.StdEncoding.Encode(line[start:], f.Page)
	line = append(line, '"')
	if body.Raw != "{}" {
		line = append(line, ',')
	}
	return append(line, f.Text[open:]...)
}

// liftPage takes the page out of a line, if carriesPage says that such a message has
// one. It leaves any other line whole, and also a page that is escaped, doubled or
// not base64: encoding/json then decodes it slowly, or says what is wrong.
func liftPage(line []byte, carriesPage func(Message) bool) Frame {
	start, end := findData(line)
	if start >= end || end == len(line) {
		return Frame{Text: line}
	}
	text := append(bytes.Clone(line[:start]), line[end:]...)
	m, fault := parseMessage(text)
	if fault != nil || !carriesPage(m) || !isOnlyData(m, start-1) || bytes.IndexByte(line[start:end], '\r') >= 0 {
		return Frame{Text: line}
	}
	page := make([]byte, base64.StdEncoding.DecodedLen(end-start))
	n, err := base64.StdEncoding.Decode(page, line[start:end])
	if err != nil {
		return Frame{Text: line}
	}
	return Frame{Text: text, Page: page[:n]}
}

// isOnlyData reports whether the value at an offset of m's text is the one member
// of its body that encoding/json would take for "data".
func isOnlyData(m Message, offset int) bool {
	bodyAt := cap(m.Text) - cap(m.Body) // the body is a slice of the text
	found := false
	for key, value := range gjson.ParseBytes(m.Body).ForEach {
		if strings.EqualFold(key.Str, "data") {
			if found = bodyAt+value.Index == offset; !found {
				break
			}
		}
	}
	return found
}

// findData returns the span of the first string member "data" of an object
// directly inside the message. It jumps over strings instead of reading them.
func findData(line []byte) (start, end int) {
	depth := 0
	var key []byte
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '{', '[':
			depth, key = depth+1, nil
		case '}', ']':
			depth, key = depth-1, nil
		case ',':
			key = nil
		case '"':
			start, end = i+1, stringEnd(line, i+1)
			if depth == 2 && string(key) == "data" {
				return start, end
			}
			key, i = line[start:end], end
		}
	}
	return 0, 0
}

// stringEnd returns the index of the quote that closes the string whose content
// begins at start, or the end of the line.
func stringEnd(line []byte, start int) int {
	for i := start; ; i++ {
		n := bytes.IndexByte(line[i:], '"')
		if n < 0 {
			return len(line)
		}
		i += n
		content := line[start:i]
		if backslashes := len(content) - len(bytes.TrimRight(content, `\`)); backslashes%2 == 0 {
			return i
		}
	}
}
