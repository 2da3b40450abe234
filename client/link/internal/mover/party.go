package mover

// Chats that are ordered together are a party. Of those that share a checkout, the first to be
// described is the lead, and its move carries the checkout. The others are riders, and carry no files:
//
//	source  the lead gathers its riders; all freeze; it captures and releases; they release
//	target  the lead lands; they land beside it
//
// So the one capture has the work of them all. Each move still has its own release and
// receipt. A rider is refused if its lead is, and one that comes too late is a lead itself.

import "github.com/google/uuid"

// A Party is the chats that the person sends from one machine in one command.
type Party struct {
	ID    string   `json:"id"`
	Chats []string `json:"chats"` // their ids
}

// A ride says which move carries a chat's checkout.
type ride struct {
	Lead      uuid.UUID `json:"lead"`
	Subfolder string    `json:"subfolder,omitempty"` // if the two chats' folders differ
}
