package damage

// Jumps describes steps that no dynamics made, or returns "".
func (w *Watcher) Jumps() string { return w.jumps.sign() }

// Padding describes episodes that end in all-zero states, or returns "".
func (w *Watcher) Padding() string { return w.padding() }
