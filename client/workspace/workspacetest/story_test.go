package workspacetest

import "math/rand/v2"

const (
	machineCount = 3
	chatCount    = 3
)

// A story is plain data, and any part of its steps is a story too.
type story struct {
	clones [machineCount]clone
	steps  []step
}

// A clone is what a machine starts with in ~/shop.
type clone struct {
	missing bool
	old     bool // a commit behind
	keyed   bool // has the filter that seals secrets
}

type step interface{ play(*world) }

// paths are few, so that writers meet. The first four are committed at the start.
var paths = []string{"main.go", "notes.txt", "lib/lib.go", "prod.env", "draft.txt", "lib/new.go", "data/rows.csv", "new.env"}

// An author draws the parts of a story.
type author struct {
	*rand.Rand
	deeds []deed
	paths []string
	stray int // one deed in so many is done away from the chat that moves next
}

func pick[T any](a author, from ...T) T { return from[a.IntN(len(from))] }

func (a author) oneIn(n int) bool { return a.IntN(n) == 0 }

func newStory(seed uint64, moves int) story {
	a := author{Rand: rand.New(rand.NewPCG(seed, 0))}
	// Each story leans on a few deeds and paths: rare ones then come in pairs.
	a.deeds = []deed{appendLine, appendLine, appendLine, overwrite, remove, commit}
	for range 2 + a.IntN(3) {
		rare := pick(a, allDeeds...)
		a.deeds = append(a.deeds, rare, rare)
	}
	a.stray = pick(a, 3, 5, 20)
	for range 1 + a.IntN(4) {
		a.paths = append(a.paths, pick(a, paths...))
	}

	var s story
	secrets := a.oneIn(4)
	if secrets {
		a.paths = append(a.paths, "prod.env")
	}
	s.clones[0].keyed = secrets
	for i := 1; i < machineCount; i++ {
		s.clones[i] = clone{missing: a.oneIn(4), old: a.oneIn(3), keyed: secrets && a.oneIn(2)}
	}

	chat, tidy := 0, rand.New(rand.NewPCG(seed, 1))
	for range moves {
		if a.oneIn(4) {
			chat = a.IntN(chatCount)
		}
		s.steps = append(s.steps, a.round(chat)...)
		if tidy.IntN(2) == 0 {
			s.steps = append(s.steps, merge{chat})
		}
		if tidy.IntN(4) == 0 {
			s.steps = append(s.steps, sweep{tidy.IntN(machineCount)})
		}
	}
	return s
}

// round is one move of a chat, with the work before it and what may follow.
func (a author) round(chat int) []step {
	steps := a.work(chat, 1+a.IntN(5))
	r := route{chat: chat, onward: a.IntN(2), back: !a.oneIn(3), noWorkspace: a.oneIn(10), intoShop: a.oneIn(10)}
	if a.oneIn(4) {
		steps = append(steps, prepare{r})
		steps = append(steps, a.work(chat, a.IntN(3))...)
	}
	m := move{route: r, fate: pick(a, lands, lands, lands, lands, lands, lands, landsUntidied, isRefused, crashes, crashes), point: a.point()}
	steps = append(steps, m)
	if m.fate == crashes || m.fate == landsUntidied {
		steps = append(steps, a.work(chat, a.IntN(3))...)
		if a.oneIn(2) {
			sibling := (chat + 1 + a.IntN(chatCount-1)) % chatCount
			steps = append(steps, move{route: route{chat: sibling, onward: r.onward, beside: true}})
		}
		steps = append(steps, settle{retry: a.oneIn(2), point: pick(a, 0, a.point())})
	}
	return steps
}

// point favours the early crash points, which every restore has. Few have 32.
func (a author) point() int {
	x := a.Float64()
	return 1 + int(32*x*x)
}

func (a author) work(chat, count int) (steps []step) {
	for range count {
		steps = append(steps, work{
			deed: pick(a, a.deeds...), path: pick(a, a.paths...), variant: a.IntN(12),
			chat: chat, elsewhere: a.oneIn(a.stray), folder: a.IntN(60),
		})
	}
	return steps
}
