package parallel

import "syscall"

const hasPriorities = true

// niceness leaves long work a fifth of a core that something else keeps busy.
const niceness = 6

func threadID() int { return syscall.Gettid() }

// lowerPriority lowers that of the calling thread alone, where the system allows it.
func lowerPriority() {
	const lowest = 20 // the system call gives this, less the nice value
	if priority, err := syscall.Getpriority(syscall.PRIO_PROCESS, threadID()); err == nil {
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, threadID(), lowest-priority+niceness)
	}
}
