package workspace

import (
	"cmp"
	"maps"
	"slices"

	"baton/client/workspace/internal/state"
)

// The three-way rule assumes that both versions of a file descend from the base.
// This file has the exceptions, and keeps track of the paths that are [state.Apart].

// protect amends the rule's verdict on a file.
func (s *survey) protect(r *row, verdict state.Verdict) state.Verdict {
	at, p := r.here, r.here.Path
	if apart := s.apart[p]; apart.Held && apart.Disk != at.disk { // the person has accepted or edited it
		delete(s.apart, p)
	}
	apart, isApart := s.apart[p]
	switch {
	case r.unknownOnSource:
		return s.protectUnknown(r, verdict)
	case verdict == state.Alike:
		s.rejoin(r)
	case isApart && (apart.Held || !at.Work.Exists()): // nothing of this checkout's own stands there
		s.rejoin(r)
		return state.Take
	case at.Work.Exists() && (isApart || r.arriving.Ignored && !r.inBase):
		return s.protectOwn(r, verdict)
	case r.ignoredOnSource && at.clean && !r.arriving.Work.Exists() && !r.arriving.Index.Tracked():
		return state.Keep // the source has only stopped tracking it
	}
	return verdict
}

// sent reports whether the arriving part brings an uncommitted file.
func (r *row) sent() bool { return r.arrives && r.arriving.Work.Exists() }

func (r *row) baseKnows() bool { return r.inBase || r.unknownInBase }

// rejoin notes that a path descends from what arrives again, unless no state has a file there.
func (s *survey) rejoin(r *row) {
	if r.arrives || r.baseKnows() || r.here.Work.Exists() {
		delete(s.apart, r.here.Path)
	}
}

// protectUnknown is for a file that the source cannot vouch for. Its version replaces no uncommitted work.
func (s *survey) protectUnknown(r *row, verdict state.Verdict) state.Verdict {
	at, p := r.here, r.here.Path
	if _, isApart := s.apart[p]; r.sent() && verdict == state.Alike {
		delete(s.apart, p)
	} else if !r.baseKnows() && !isApart {
		s.apart[p] = state.Apart{Path: p}
	}
	uncommitted := !at.clean && at.Work.Exists()
	switch {
	case verdict == state.Alike:
	case r.sent() && !at.Work.Exists():
		return state.Take
	case uncommitted && r.arrivingHead != r.baseHead && r.arrivingHead != at.head: // the source has committed another version
		return state.Clash
	case uncommitted || r.inBase:
		return state.Keep
	}
	return verdict
}

// protectOwn is for a file of this checkout's own, which shares only its name with the chat's.
func (s *survey) protectOwn(r *row, verdict state.Verdict) state.Verdict {
	if r.sent() {
		s.apart[r.here.Path] = state.Apart{Path: r.here.Path}
	}
	if r.arriving.Ignored || !r.arriving.Work.Exists() || verdict == state.Keep {
		return state.Keep
	}
	return state.Clash
}

func (s *survey) apartNow() []state.Apart {
	return slices.SortedFunc(maps.Values(s.apart), func(a, b state.Apart) int { return cmp.Compare(a.Path, b.Path) })
}
