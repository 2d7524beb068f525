package ledger

import (
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
)

// A ledger's section starts with its version, under a bit that version 1, which
// starts with a count, never has. Version 2 adds evictions, causes, strays and damage.
const (
	version    = 2
	versionBit = 1 << 63
)

// Write writes what has changed since the last call, or all, for Apply.
func (l *Ledger) Write(w *wire.Writer, all bool) {
	w.Uint(versionBit | version)
	w.Int(l.clock)
	for _, count := range l.numbers(version) {
		w.Int(*count)
	}
	l.producers.write(w, all, w.Text, func(p *producer) { p.write(w) })
	l.episodes.write(w, all, w.Int, func(e *Episode) { e.write(w) })
	l.damage.write(w, all, w.Text, func(sign api.Damage) {
		for _, text := range [...]string{sign.Producer, sign.Agent, sign.Kind, sign.Message} {
			w.Text(text)
		}
	})
}

// Clone returns a copy that shares nothing. It counts as a call of Write.
func (l *Ledger) Clone() *Ledger {
	var record wire.Writer
	l.Write(&record, true)
	clone := New()
	clone.Apply(wire.NewReader(record))
	return clone
}

// Apply reads what Write wrote, in any version. If r has an error afterwards, the ledger is unusable.
func (l *Ledger) Apply(r *wire.Reader) {
	first, written := r.Uint(), uint64(1)
	if first&versionBit == 0 {
		l.clock = int64(first)
	} else {
		written, l.clock = first&^versionBit, r.Int()
	}
	if written > version {
		r.Failf("the ledger has format version %d, and this Brink reads up to version %d", written, version)
	}
	for _, count := range l.numbers(written) {
		*count = r.Int()
	}
	for range r.Len() {
		l.readProducer(r, r.Text(), written)
	}
	for range r.Len() {
		l.readEpisode(r, r.Int(), written)
	}
	if written == 1 {
		return
	}
	for range r.Len() {
		key := r.Text()
		delete(l.damage.values, key)
		if r.Bool() {
			l.damage.values[key] = api.Damage{Producer: r.Text(), Agent: r.Text(), Kind: r.Text(), Message: r.Text()}
		}
	}
}

func (p *producer) write(w *wire.Writer) {
	w.Int(p.used)
	w.Len(len(p.seen))
	for _, s := range p.seen {
		w.Uint(s.from)
		w.Uint(s.to)
	}
	w.Bool(p.bookmark != nil)
	if p.bookmark != nil {
		*w = append(*w, p.bookmark.Encode()...)
	}
	for _, digests := range [...][]uint64{p.versions, p.strays} {
		w.Len(len(digests))
		for _, digest := range digests {
			w.U64(digest)
		}
	}
	p.finals.Write(w)
}

func readDigests(r *wire.Reader) (digests []uint64) {
	for range r.Len() {
		digests = append(digests, r.U64())
	}
	return digests
}

// numbers returns those that follow the clock in a version.
func (l *Ledger) numbers(version uint64) []*int64 {
	numbers := []*int64{&l.begun, &l.counts.Duplicates, &l.counts.Gaps, &l.counts.Fragments}
	if version > 1 {
		numbers = append(numbers, &l.evicted)
	}
	return numbers
}

// write writes each key, whether it has a value, and the value.
func (t table[K, V]) write(w *wire.Writer, all bool, writeKey func(K), writeValue func(V)) {
	keys := maps.Keys(t.unsaved)
	if all {
		keys = maps.Keys(t.values)
	}
	sorted := slices.Sorted(keys)
	w.Len(len(sorted))
	for _, key := range sorted {
		value, ok := t.values[key]
		writeKey(key)
		if w.Bool(ok); ok {
			writeValue(value)
		}
	}
	clear(t.unsaved)
}

func (l *Ledger) readProducer(r *wire.Reader, id string, version uint64) {
	if _, known := l.producers.values[id]; known && isFleeting(id) {
		l.fleeting--
	}
	if !r.Bool() {
		delete(l.producers.values, id)
		return
	}
	p := &producer{used: r.Int()}
	for range r.Len() {
		p.seen = append(p.seen, span{r.Uint(), r.Uint()})
	}
	if r.Bool() {
		p.bookmark = episode.DecodeBookmark(r.Take(episode.BookmarkBytes))
	}
	p.versions = readDigests(r)
	if version > 1 {
		p.strays = readDigests(r)
		p.finals.Read(r)
	}
	l.producers.values[id] = p
	if isFleeting(id) {
		l.fleeting++
	}
}

func (e *Episode) counts() [4]*int64 { return [4]*int64{&e.FirstStep, &e.LastStep, &e.Steps, &e.used} }

func (e *Episode) write(w *wire.Writer) {
	w.Text(e.Producer)
	w.Text(e.Name)
	w.Text(e.Agent)
	w.U8(uint8(e.Mode))
	w.U8(uint8(e.End))
	w.F64(e.Return)
	w.Uint(e.LastPosition)
	for _, count := range e.counts() {
		w.Int(*count)
	}
	w.Len(len(e.Positions))
	for _, position := range e.Positions {
		w.Uint(e.LastPosition - position)
	}
	w.Len(len(e.state))
	w.F32s(e.state)
	w.Text(e.cause)
}

// readEpisode relies on ordinals coming in order: an episode is closed before
// a later one of the same name is opened.
func (l *Ledger) readEpisode(r *wire.Reader, ordinal int64, version uint64) {
	if old := l.episodes.values[ordinal]; old != nil && old.mayGoOn() {
		l.release(old)
	}
	if !r.Bool() {
		delete(l.episodes.values, ordinal)
		return
	}
	e := &Episode{
		Ordinal: ordinal, Producer: r.Text(), Name: r.Text(), Agent: r.Text(),
		Mode: episode.Mode(r.U8()), End: episode.End(r.U8()), Return: r.F64(), LastPosition: r.Uint(),
	}
	for _, count := range e.counts() {
		*count = r.Int()
	}
	for range r.Len() {
		e.Positions = append(e.Positions, e.LastPosition-r.Uint())
	}
	e.state = r.F32s(r.Len())
	if version > 1 {
		e.cause = r.Text()
	}
	l.episodes.values[ordinal] = e
	if e.mayGoOn() {
		l.hold(e)
	}
}
