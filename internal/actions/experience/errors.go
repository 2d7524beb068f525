package experience

import "fmt"

// Unsuited is the error for a log that cannot answer what it was asked. Its text says what to do.
type Unsuited string

func (u Unsuited) Error() string { return string(u) }

// Unsuitedf returns an Unsuited.
func Unsuitedf(format string, args ...any) error { return Unsuited(fmt.Sprintf(format, args...)) }
