package testbed

import (
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// CPU returns the CPU time that the process's last run has used, to about 10 ms.
func (p *Process) CPU() time.Duration {
	p.t.Helper()
	if !p.Running() {
		return p.used
	}
	if runtime.GOOS != "linux" { // Linux's own ps gives only whole seconds
		text, err := exec.Command("ps", "-o", "time=", "-p", strconv.Itoa(p.PID())).Output()
		Check(p.t, err)
		used, err := time.ParseDuration(fmt.Sprint(strings.Replace(strings.TrimSpace(string(text)), ":", "m", 1), "s"))
		Check(p.t, err)
		return used
	}
	process, err := procfs.NewProc(p.PID())
	Check(p.t, err)
	stat, err := process.Stat()
	Check(p.t, err)
	return time.Duration(stat.CPUTime() * float64(time.Second))
}
