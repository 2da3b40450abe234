package state

// A Verdict says whose version of a path, or of the branch, a checkout ends up with.
type Verdict int

// The verdicts.
const (
	Alike Verdict = iota // both have the same
	Take                 // only what arrives has changed
	Keep                 // only what is here has changed
	Clash                // both have, and differently
)

// Decide is the three-way rule. The base is the newest version that both descend from.
func Decide[T any](base, here, arriving T, same func(a, b T) bool) Verdict {
	switch {
	case same(here, arriving):
		return Alike
	case same(here, base):
		return Take
	case same(arriving, base):
		return Keep
	}
	return Clash
}

// SamePlace compares HEAD, the branch and the operation in progress.
func SamePlace(a, b State) bool { return a.Position == b.Position && a.Operation.Equal(b.Operation) }

// SameIndex compares what is staged.
func SameIndex(a, b Change) bool { return a.Index == b.Index }

// SameWork compares files by their bytes on disk where both are known, and else in either form.
func SameWork(a, b Change) bool {
	switch {
	case a.Work.Mode != b.Work.Mode:
		return false
	case a.Raw != "" && b.Raw != "":
		return a.Raw == b.Raw
	}
	return a.Work.ID == b.Work.ID || a.Raw != "" && a.Raw == b.Work.ID || b.Raw != "" && b.Raw == a.Work.ID
}

// DecideWork is [Decide] for a file.
func DecideWork(base, here, arriving Change) Verdict { return Decide(base, here, arriving, SameWork) }

// DecideIndex is [Decide] for the index. To stage or commit a file as it was in
// the base is no change that the other side's later version must yield to.
func DecideIndex(base, here, arriving Change) Verdict {
	verdict := Decide(base, here, arriving, SameIndex)
	stagedBase := func(c Change) bool { return !c.Index.Unmerged() && c.Index.Entry == base.Work }
	switch {
	case verdict != Clash:
		return verdict
	case stagedBase(here):
		return Take
	case stagedBase(arriving):
		return Keep
	}
	return Clash
}
