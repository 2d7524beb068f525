package dataset

import "fmt"

// Coverage says whether a log shows enough survivals for a risk to mean anything.
// The zero value has seen no episodes.
type Coverage struct {
	Counts
	horizon int

	// censored counts the episodes that have no failure, and states whose outcome is unseen.
	censored int
	// longest is the greatest number of steps. These count the episodes that have it.
	longest, censoredAtLongest, failedAtLongest int
	failed                                      int
}

// Add counts an episode.
func (c *Coverage) Add(e *Episode, horizon int) {
	unseenBefore := c.Unseen
	c.horizon = horizon
	c.Counts.Add(e, horizon)
	if e.Steps() > c.longest {
		c.longest, c.censoredAtLongest, c.failedAtLongest = e.Steps(), 0, 0
	}
	atLongest := 0
	if e.Steps() == c.longest {
		atLongest = 1
	}
	switch {
	case e.Failed():
		c.failed++
		c.failedAtLongest += atLongest
	case c.Unseen > unseenBefore:
		c.censored++
		c.censoredAtLongest += atLongest
	}
}

// TooFewSurvivals reports whether the episodes without a failure mostly stop, with
// no safe end, before the horizon does. Nearly every known outcome is then a
// failure, and the risk would be high whatever the true rate.
//
// A time limit that stops episodes whatever their state, with the failures before
// it, still shows that they lasted so long. It counts only where it hides most of the log.
func (c *Coverage) TooFewSurvivals() bool {
	if c.Failed == 0 || c.censored < FewestCensored || c.Unseen <= 2*c.Survived {
		return false
	}
	if isTimeLimit := 2*c.censoredAtLongest > c.censored && 2*c.failedAtLongest < c.failed; isTimeLimit {
		return c.Unseen > 2*c.Failed
	}
	return 4*c.Unseen > c.Failed
}

// FewestCensored is the number of episodes without a known end below which TooFewSurvivals is false.
const FewestCensored = 5

// String gives the counts behind TooFewSurvivals, as a sentence without its full stop.
func (c *Coverage) String() string {
	return fmt.Sprintf("too few survivals are known for a risk to mean anything: %d episodes stop with neither a failure nor a safe end, "+
		"so %d states are known to fail within %d steps, %d are known not to, and the outcome of %d is unseen",
		c.censored, c.Failed, c.horizon, c.Survived, c.Unseen)
}
