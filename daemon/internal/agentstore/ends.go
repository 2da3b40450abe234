package agentstore

import (
	"bytes"
	"io"
	"os"
	"slices"
)

// How much of a file's ends is ever read to learn about it.
const (
	peekSize      = 4 << 10   // the first fields of the first record
	headerSize    = 256 << 10 // a whole first record, which may hold a system prompt
	longestSearch = 16 << 20
)

// readHead returns up to n bytes from the start of a file.
func readHead(path string, n int64) ([]byte, error) {
	return readEnd(path, n, func(int64) int64 { return 0 })
}

// readTail returns up to n bytes from the end of a file.
func readTail(path string, n int64) ([]byte, error) {
	return readEnd(path, n, func(size int64) int64 { return max(size-n, 0) })
}

// searchTail returns an end of a file that holds all the texts, if a record that
// is not too far back does.
func searchTail(path string, texts ...string) ([]byte, error) {
	for n := int64(64 << 10); ; n *= 4 {
		tail, err := readTail(path, n)
		lacks := func(text string) bool { return !bytes.Contains(tail, []byte(text)) }
		if err != nil || int64(len(tail)) < n || n >= longestSearch || !slices.ContainsFunc(texts, lacks) {
			return tail, err
		}
	}
}

func readEnd(path string, n int64, offset func(size int64) int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	buf := make([]byte, min(n, info.Size()))
	_, err = f.ReadAt(buf, offset(info.Size()))
	return buf, err
}

// afterLast reads backwards from size, and returns the offset after the last c.
// It gives up at a tail longer than any record, and returns size: such a file
// is damaged rather than torn, and it is for the target to mend.
func afterLast(f io.ReaderAt, size int64, c byte) (int64, error) {
	const longestRecord = 64 << 20
	buf := make([]byte, peekSize)
	for end := size; end > 0; {
		if size-end > longestRecord {
			return size, nil
		}
		start := max(end-int64(len(buf)), 0)
		if _, err := f.ReadAt(buf[:end-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(buf[:end-start], c); i >= 0 {
			return start + int64(i) + 1, nil
		}
		end = start
	}
	return 0, nil
}
