package dashboard

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"baton/client/move"
	"baton/relay/store"
)

const (
	maxWords = 8
	// minID is the least of an id that counts among other words, so that "team 12" finds no id that starts with 12.
	minID = 4
	// unsettledLead puts the unsettled moves, by their start, ahead of all that have ended.
	unsettledLead = 1 << 50
)

// top is the place before the first move.
var top = store.Place{At: math.MaxInt64}

// The values of the parameter "only".
const (
	onlyOpen      = "open"
	onlyGivenBack = "given_back"
	onlyFailed    = "failed"
)

var filters = map[string]func(store.Brief) bool{
	"":            func(store.Brief) bool { return true },
	onlyOpen:      func(b store.Brief) bool { return b.State == move.Moving },
	onlyGivenBack: func(b store.Brief) bool { return b.State == move.GivenBack && !isFailure(b.Reason) },
	onlyFailed:    func(b store.Brief) bool { return isFailure(b.Reason) },
}

// A search finds what has all of its words, in any case.
type search []word

type word struct {
	text     string
	mayBeID  bool
	labelled map[string]bool // the tags of the accounts whose label has it
}

func parseSearch(text string, accounts directory) (s search, err error) {
	words := strings.Fields(strings.ToLower(strings.ReplaceAll(text, "→", " "))) // as a row is copied
	if len(words) > maxWords {
		return nil, mistake{http.StatusBadRequest, fmt.Sprintf("A search takes up to %d words, and this has %d.", maxWords, len(words))}
	}
	for _, text := range words {
		w := word{text, len(words) == 1 || len(text) >= minID, map[string]bool{}}
		for id, account := range accounts {
			if strings.Contains(strings.ToLower(account.Label), text) {
				w.labelled[store.AccountTag(id)] = true
			}
		}
		s = append(s, w)
	}
	return s, nil
}

// finds reports whether each word starts the id, names the account, or is part of a name. All are in lower case.
func (s search) finds(id, account string, names ...string) bool {
	for _, w := range s {
		inName := slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, w.text) })
		startsID := w.mayBeID && (strings.HasPrefix(id, w.text) || startsAccount(w.text, account))
		if !inName && !startsID && !w.labelled[account] {
			return false
		}
	}
	return true
}

// startsAccount reports whether text is the start of an account's id, of which a tag has only the first part.
func startsAccount(text, tag string) bool {
	text = strings.TrimLeft(text, "-")
	return text != "" && strings.HasPrefix(tag, text[:min(len(text), len(tag))])
}

var errAfter = mistake{http.StatusBadRequest, `"after" must be the "next" of an earlier answer`}

func (d *Dashboard) findMoves(ctx context.Context, query url.Values) (found FoundMoves, err error) {
	accounts, err := d.directory(ctx)
	if err != nil {
		return found, err
	}
	match, err := matchMoves(query, accounts)
	if err != nil {
		return found, err
	}
	after := top
	if text := query.Get("after"); text != "" {
		if _, err := fmt.Sscanf(text, "%d.%s", &after.At, &after.ID); err != nil {
			return found, errAfter
		}
	}

	var open []standingMove
	listed := map[string]bool{} // a move that ends just now is in both lists
	placeOf := func(m *store.Move) store.Place {
		return store.Place{At: unsettledLead + m.Started.UnixMilli(), ID: m.ID.String()}
	}
	for _, m := range d.relay.Unsettled(ctx) {
		if b := (store.Ended{Trace: m.Trace, State: move.Moving}).Brief(); m.Receipt == nil && match(b) {
			if listed[b.ID] = true; placeOf(&m).Compare(after) > 0 {
				open = append(open, stand(&m, accounts, time.Now()))
			}
		}
	}
	slices.SortFunc(open, func(a, b standingMove) int { return placeOf(a.Move).Compare(placeOf(b.Move)) })
	ended, matched, err := d.relay.Search(ctx, func(b store.Brief) bool { return match(b) && !listed[b.ID] }, after, Rows+1)
	if err != nil {
		return found, err
	}

	found.Matched, found.Moves = len(listed)+matched, d.describeAll(ctx, open[:min(len(open), Rows)], accounts)
	for _, m := range open[:len(found.Moves)] {
		after = placeOf(m.Move)
	}
	for _, e := range ended[:min(len(ended), Rows-len(found.Moves))] {
		found.Moves, after = append(found.Moves, describeEnded(e, accounts)), e.Brief().Place
	}
	if len(open)+len(ended) > Rows {
		found.Next = fmt.Sprint(after.At, ".", after.ID)
	}
	return found, nil
}

func matchMoves(query url.Values, accounts directory) (func(store.Brief) bool, error) {
	only, known := filters[query.Get("only")]
	if !known {
		return nil, mistake{http.StatusBadRequest, `"only" must be open, given_back or failed`}
	}
	account := strings.ToLower(query.Get("account"))
	words, err := parseSearch(query.Get("q"), accounts)
	return func(b store.Brief) bool {
		return only(b) && (account == "" || startsAccount(account, b.Account)) && words.finds(b.ID, b.Account, b.From, b.To)
	}, err
}
