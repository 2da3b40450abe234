package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"baton/client/move"
	"baton/client/trust"
)

// A Place is where a move stands in the history, which runs from the newest to the oldest.
type Place struct {
	At int64 // Unix milliseconds
	ID string
}

// Compare is negative if p comes before q.
func (p Place) Compare(q Place) int {
	if p.At != q.At {
		return cmp.Compare(q.At, p.At)
	}
	return strings.Compare(p.ID, q.ID)
}

// A Brief is what a search sees of a move. Its text is in lower case.
type Brief struct {
	Place
	Account  string // see [AccountTag]
	From, To string
	State    move.State
	Reason   move.Reason
}

// AccountTag is enough of an account's id to tell it from all others, without the dashes that it may start with.
func AccountTag(id trust.Hash) string {
	return strings.ToLower(fmt.Sprintf("%.12s", strings.TrimLeft(id.String(), "-")))
}

// Brief describes the move for a search.
func (e Ended) Brief() Brief {
	return Brief{
		Place: Place{At: e.At.UnixMilli(), ID: e.ID.String()}, Account: AccountTag(e.Account),
		From: strings.ToLower(e.From), To: strings.ToLower(e.To), State: e.State, Reason: e.Reason,
	}
}

// appendLine needs no quoting: a roster takes no name with white space, and only known reasons are stored.
func (b Brief) appendLine(index []byte) []byte {
	return fmt.Appendf(index, "%d\t%s\t%s\t%s\t%s\t%s\t%s\n", b.At, b.ID, b.Account, b.From, b.To, b.State, b.Reason)
}

func parseBrief(line string) (b Brief) {
	line = strings.TrimSuffix(line, "\n")
	next := func() (field string) {
		field, line, _ = strings.Cut(line, "\t")
		return field
	}
	b.At, _ = strconv.ParseInt(next(), 10, 64) // zero is too old to be found
	b.ID, b.Account, b.From, b.To = next(), next(), next(), next()
	b.State, b.Reason = move.State(next()), move.Reason(next())
	return b
}

// A hit is a move that a search has found: a loose one, or where it is packed.
type hit struct {
	Place
	shelf
	loose *Ended
}

// Search counts the moves of the last [HistoryTime] that match, and returns the first limit of them
// that come after a place. It reads the whole index, and keeps no more than two pages of it.
func (h History) Search(ctx context.Context, match func(Brief) bool, after Place, limit int) (page []Ended, matched int, err error) {
	var hits []hit
	trim := func() {
		slices.SortFunc(hits, func(a, b hit) int { return a.Compare(b.Place) })
		hits = hits[:min(len(hits), limit)]
	}
	oldest := time.Now().Add(-HistoryTime).UnixMilli()
	consider := func(b Brief, found hit) {
		if b.At < oldest || !match(b) {
			return
		}
		if matched++; b.Compare(after) > 0 {
			if hits = append(hits, found); len(hits) > 2*limit {
				trim()
			}
		}
	}
	loose, _, err := h.scanLoose(ctx, func(e Ended) {
		b := e.Brief()
		consider(b, hit{Place: b.Place, loose: &e})
	})
	if err != nil {
		return nil, 0, err
	}
	err = h.scanIndexes(ctx, func(b Brief, at shelf) {
		if !loose[b.ID] {
			consider(b, hit{Place: b.Place, shelf: at})
		}
	})
	if err != nil {
		return nil, 0, err
	}
	trim()
	page, err = h.load(ctx, hits)
	return page, matched, err
}

func (h History) load(ctx context.Context, hits []hit) (moves []Ended, err error) {
	var open string
	var records [][]byte
	for _, found := range hits {
		if found.loose != nil {
			moves = append(moves, *found.loose)
			continue
		}
		if found.batch != open {
			if records, err = h.records(ctx, found.batch); err != nil {
				return nil, err
			}
			open = found.batch
		}
		if found.line < len(records) {
			e, err := endedFormat.Unmarshal(records[found.line])
			if err != nil {
				return nil, err
			}
			moves = append(moves, e)
		}
	}
	return moves, nil
}
