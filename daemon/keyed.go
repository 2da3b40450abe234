package daemon

import "sync"

// A keyedMutex is a mutex for each key. The zero value is ready.
type keyedMutex struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

func (k *keyedMutex) lock(key string) (unlock func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for released := k.held[key]; released != nil; released = k.held[key] {
		k.mu.Unlock()
		<-released
		k.mu.Lock()
	}
	if k.held == nil {
		k.held = map[string]chan struct{}{}
	}
	k.held[key] = make(chan struct{})
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		close(k.held[key])
		delete(k.held, key)
	}
}

func (d *Daemon) lockChat(id string) (unlock func()) { return d.busy.lock("chat/" + id) }

func (d *Daemon) lockArrival(transferID string) (unlock func()) {
	return d.busy.lock("move/" + transferID)
}
