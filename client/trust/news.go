package trust

import "fmt"

// A change is what an entry did.
type change struct {
	hash Hash
	text string

	// Only the use of a reusable code has these.
	turn     int
	name     string // in lower case
	machine  Key
	replaced bool
}

// describe puts an entry in words.
func (r Roster) describe(hash Hash) string {
	c, _ := find(r.changes, func(c change) bool { return c.hash == hash })
	return c.text
}

// A Mark is how much of a roster has been announced.
type Mark struct {
	Lasting int                `json:"announced"`
	Uses    map[string]UseMark `json:"announcedUses,omitempty"` // since those entries, by name
}

// A UseMark is the latest use of a reusable code for one name.
type UseMark struct {
	Turn    int `json:"turn"`
	Machine Key `json:"machine"`
}

// Mark stands for all of r.
func (r Roster) Mark() Mark {
	mark := Mark{Lasting: len(r.heads), Uses: map[string]UseMark{}}
	for _, use := range r.recent() {
		mark.Uses[use.name] = UseMark{use.turn, use.machine}
	}
	return mark
}

// Since puts the changes after a mark in words. Uses that the roster has forgotten are counted.
func (r Roster) Since(mark Mark) (news []string) {
	lasting := 0 // entries before c
	for _, c := range r.changes {
		var seen UseMark
		if lasting == mark.Lasting {
			seen = mark.Uses[c.name]
		}
		switch times := c.turn - seen.Turn; {
		case lasting < mark.Lasting, c.turn > 0 && c.machine == seen.Machine:
		case times > 1:
			news = append(news, fmt.Sprintf("%s %d times, each in place of the one before", c.text, times))
		case c.replaced || c.turn > 1:
			news = append(news, c.text+", in place of the one before")
		default:
			news = append(news, c.text)
		}
		if c.turn == 0 {
			lasting++
		}
	}
	return news
}
