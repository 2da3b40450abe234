package link

import "sync"

// A slowMutex may be held while another process works. It is waited for on a
// channel, because a simulated clock stands still while anything waits for a
// [sync.Mutex]. The zero value is unlocked.
type slowMutex struct {
	once sync.Once
	held chan struct{}
}

func (m *slowMutex) Lock() {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

func (m *slowMutex) Unlock() { <-m.held }
