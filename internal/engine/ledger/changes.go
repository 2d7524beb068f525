package ledger

import (
	"maps"
	"slices"

	"github.com/brink-rl/brink/internal/wire"
	"github.com/brink-rl/brink/pkg/episode"
)

// Write writes what has changed since the last call, or all, for Apply. The
// record that it is part of carries the format version.
func (l *Ledger) Write(w *wire.Writer, all bool) {
	for _, count := range l.numbers() {
		w.Int(*count)
	}
	l.producers.write(w, all, w.Text, func(p *producer) {
		w.Int(p.used)
		w.Len(len(p.seen))
		for _, s := range p.seen {
			w.Uint(s.from)
			w.Uint(s.to)
		}
		if w.Bool(p.bookmark != nil); p.bookmark != nil {
			*w = append(*w, p.bookmark.Encode()...)
		}
		w.Len(len(p.versions))
		for _, version := range p.versions {
			w.U64(version)
		}
	})
	l.episodes.write(w, all, w.Int, func(e *Episode) { e.write(w) })
}

// Apply reads what Write wrote. If r has an error afterwards, the ledger is unusable.
func (l *Ledger) Apply(r *wire.Reader) {
	for _, count := range l.numbers() {
		*count = r.Int()
	}
	for range r.Len() {
		l.readProducer(r, r.Text())
	}
	for range r.Len() {
		l.readEpisode(r, r.Int())
	}
}

func (l *Ledger) numbers() [5]*int64 {
	return [5]*int64{&l.clock, &l.begun, &l.counts.Duplicates, &l.counts.Gaps, &l.counts.Fragments}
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

func (l *Ledger) readProducer(r *wire.Reader, id string) {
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
	for range r.Len() {
		p.versions = append(p.versions, r.U64())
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
}

// readEpisode relies on ordinals coming in order: an episode is closed before
// a later one of the same name is opened.
func (l *Ledger) readEpisode(r *wire.Reader, ordinal int64) {
	if old := l.episodes.values[ordinal]; old != nil && old.mayGoOn() {
		delete(l.open, key{old.Producer, old.Name})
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
	l.episodes.values[ordinal] = e
	if e.mayGoOn() {
		l.open[key{e.Producer, e.Name}] = e
	}
}
