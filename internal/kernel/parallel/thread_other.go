//go:build !linux

package parallel

const hasPriorities = false

func threadID() int { return 0 }

func lowerPriority() {}
