package chatlog

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
)

// A spentIndex finds the record that settled a prompt id, however old. It packs
// a hash of the id and the record's seq into 16 bytes, so that a checkpoint of
// many thousand turns loads without parsing.
type spentIndex []byte

const spentWidth = 16

func hashID(promptID string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(promptID))
	return h.Sum64()
}

func (x *spentIndex) add(e Entry) {
	*x = binary.LittleEndian.AppendUint64(*x, hashID(e.Msg("promptId").Str))
	*x = binary.LittleEndian.AppendUint64(*x, uint64(e.Seq))
}

// Spent returns the record that settled a prompt: the result of its turn, the
// message that steered a turn, or its removal from the queue.
func (l *Log) Spent(promptID string) (record Entry, found bool, err error) {
	hash := hashID(promptID)
	for slot := range slices.Chunk(l.State.spent, spentWidth) {
		if binary.LittleEndian.Uint64(slot) != hash {
			continue
		}
		for e, err := range l.View().After(int64(binary.LittleEndian.Uint64(slot[8:])) - 1) {
			if err != nil {
				return Entry{}, false, err
			}
			if e.Msg("promptId").Str == promptID {
				e.Line = slices.Clone(e.Line)
				return e, true, nil
			}
			break
		}
	}
	return Entry{}, false, nil
}
