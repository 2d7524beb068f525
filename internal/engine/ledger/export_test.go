package ledger

// Limit lowers the limits, so that a test need not reach the real ones.
func (l *Ledger) Limit(producers, openBytes int) {
	l.maxProducers, l.maxOpenBytes = producers, openBytes
}
