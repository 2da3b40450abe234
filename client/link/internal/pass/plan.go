package pass

import (
	"cmp"
	"io/fs"
	"slices"

	"baton/client/move"
)

// An Entry is one file of a pass: the target keeps Keep bytes and is sent the rest.
type Entry struct {
	Path string `json:"path"`
	Keep int64  `json:"keep"`
	Size int64  `json:"size"`
}

// A Plan lists every file of a bundle. The target drops any other.
type Plan []Entry

// Bytes is how much the pass sends, before compression.
func (p Plan) Bytes() (n int64) {
	for _, e := range p {
		n += e.Size - e.Keep
	}
	return n
}

// Check refuses a plan with an unsafe or repeated path, or past the given limits.
func (p Plan) Check(maxFiles int, maxBytes int64) error {
	if len(p) > maxFiles {
		return move.ReasonSize.Refuse("the chat and its workspace are too large: they have %d files, and the limit is %d", len(p), maxFiles)
	}
	seen := make(map[string]bool, len(p))
	var total int64
	for _, e := range p {
		if !fs.ValidPath(e.Path) || seen[e.Path] || e.Keep < 0 || e.Keep > e.Size {
			return move.ReasonCorrupt.Refuse("the pass is damaged: it lists %q wrongly", e.Path)
		}
		seen[e.Path] = true
		total += min(e.Size, maxBytes+1)
		if total > maxBytes {
			return move.ReasonSize.Refuse("the chat and its workspace are too large: with %s (%d bytes) they are past the limit of %d bytes",
				e.Path, e.Size, maxBytes)
		}
	}
	return nil
}

const (
	// stride is about how much of the stream one round of the large files takes.
	stride = 512 << 10
	// maxInterleaved bounds the files that take turns.
	maxInterleaved = 8
)

// A step is the next n bytes of one entry.
type step struct {
	entry int
	n     int64
}

// steps orders the bytes of a pass, the same at both ends. Small files go one
// after another. The largest advance together, by an equal share of each: a log and
// an agent's store hold the same text, which the compressor then sees twice in a row.
func (p Plan) steps() []step {
	left := func(i int) int64 { return p[i].Size - p[i].Keep }
	var large []int
	for i := range p {
		if left(i) > stride/2 {
			large = append(large, i)
		}
	}
	slices.SortStableFunc(large, func(a, b int) int { return cmp.Compare(left(b), left(a)) })
	large = large[:min(len(large), maxInterleaved)]

	var steps []step
	var together int64
	for i := range p {
		if slices.Contains(large, i) {
			together += left(i)
		} else if left(i) > 0 {
			steps = append(steps, step{i, left(i)})
		}
	}
	rounds := (together + stride - 1) / stride
	for round := range rounds {
		for _, i := range large {
			steps = append(steps, step{i, left(i)*(round+1)/rounds - left(i)*round/rounds})
		}
	}
	return steps
}
