package episode

import (
	"errors"
	"fmt"
	"sort"
)

// PartBytes is the largest binary size of a part. It leaves room for headers
// in a NATS message. Changing it would make a batch that is sent again across
// an upgrade split differently, and so be counted wrongly.
const PartBytes = 960 << 10

// MaxParts is the number of parts that a batch may be split into.
const MaxParts = 256

// Split cuts a checked batch into parts of at most PartBytes, which alias it.
// The same batch always gives the same parts, and merging them in order equals
// merging the batch.
func (b *Batch) Split() ([]*Batch, error) {
	if b.Part != 0 || b.More {
		return nil, errors.New("the batch's reserved bytes are not zero")
	}
	if b.Size() <= PartBytes {
		return []*Batch{b}, nil
	}
	if b.Bookmark != nil {
		return nil, fmt.Errorf("a batch with a bookmark takes at most %d bytes", PartBytes)
	}
	var parts []*Batch
	room := 0
	startPart := func() {
		part := *b
		part.Segments, part.Part, part.More = nil, uint8(len(parts)), true
		parts, room = append(parts, &part), PartBytes-b.headerSize()
	}
	add := func(s Segment) {
		last := parts[len(parts)-1]
		last.Segments, room = append(last.Segments, s), room-s.size()
	}
	for _, rest := range b.Segments {
		if rest.size() > room {
			startPart()
		}
		for rest.size() > room {
			steps := sort.Search(rest.Steps(), func(n int) bool {
				head := rest.Slice(0, n+1)
				return head.size() > room
			})
			add(rest.Slice(0, steps))
			rest = rest.Slice(steps, rest.Steps())
			startPart()
		}
		add(rest)
	}
	if len(parts) > MaxParts {
		return nil, fmt.Errorf("the batch takes %d bytes, too many to store at once: send smaller batches", b.Size())
	}
	parts[len(parts)-1].More = false
	return parts, nil
}
