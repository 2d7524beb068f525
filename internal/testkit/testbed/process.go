// Package testbed runs real servers for tests and benchmarks, as processes on
// loopback ports that may be killed, paused and started again.
package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Patience is how long a test waits for what should happen at once. It allows
// for a loaded machine.
const Patience = 4 * time.Minute

// Eventually waits until check returns nil.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

var handedOut sync.Map

// FreeAddress returns an unused loopback address. Its port lies below those
// that the system gives to clients, so it stays free while its server is down.
func FreeAddress(t T) string {
	t.Helper()
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
	t.Fatalf("found no free port")
	return ""
}

// A Process is a server that keeps its address, folder and log from one start
// to the next. It is killed when its test ends.
type Process struct {
	Name    string
	Address string
	Dir     string   // its working folder
	Command []string // may be changed between starts, as may Env
	Env     []string

	t       T
	process *os.Process
	exited  chan struct{}
	exit    error         // set before exited is closed
	used    time.Duration // CPU time, likewise
}

// NewProcess returns a process that has no command yet.
func NewProcess(t T, name string) *Process {
	p := &Process{Name: name, Address: FreeAddress(t), Dir: t.TempDir(), t: t}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			lines := strings.Split(p.Log(), "\n")
			t.Logf("the log of %s ends:\n%s", name, strings.Join(lines[max(0, len(lines)-12):], "\n"))
		}
	})
	return p
}

// Port returns the port of the process's address.
func (p *Process) Port() string {
	_, port, _ := strings.Cut(p.Address, ":")
	return port
}

// Launch starts the process and does not wait for it.
func (p *Process) Launch() {
	p.t.Helper()
	log, err := os.OpenFile(filepath.Join(p.Dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		p.t.Fatalf("%v", err)
	}
	defer log.Close()
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, log, log
	cmd.SysProcAttr = dieWithParent()
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "BRINK_") || strings.HasPrefix(variable, "OTEL_")
	})
	cmd.Env = append(inherited, p.Env...)
	if err := cmd.Start(); err != nil {
		p.t.Fatalf("start %s (`make tools` installs the servers): %v", p.Name, err)
	}
	p.process, p.exited = cmd.Process, make(chan struct{})
	go func() {
		p.exit = cmd.Wait()
		p.used = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		close(p.exited)
	}()
}

// Start starts the process and waits until it listens.
func (p *Process) Start() {
	p.t.Helper()
	p.Launch()
	Eventually(p.t, p.Name+" to listen", func() error {
		if !p.Running() {
			p.t.Fatalf("%s exited: %v", p.Name, p.exit)
		}
		conn, err := net.Dial("tcp", p.Address)
		if err == nil {
			conn.Close()
		}
		return err
	})
}

// Running reports whether the process has started and not yet exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.process != nil
	}
}

// Wait waits for the process to exit, and returns an error unless it succeeded.
func (p *Process) Wait() error {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit", p.Name)
	}
	return p.exit
}

// PID returns the id of the process that was started last.
func (p *Process) PID() int { return p.process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.process.Signal(signal); err != nil {
		p.t.Fatalf("signal %s: %v", p.Name, err)
	}
}

// Kill ends the process with no chance to tidy up.
func (p *Process) Kill() {
	if p.Running() {
		p.process.Kill() //nolint:errcheck // it has just exited
		<-p.exited
	}
}

// Stop asks the process to exit, and returns as Wait does.
func (p *Process) Stop() error {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Log returns all that the process has printed in all its runs.
func (p *Process) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.Dir, "log")) // absent before the first start
	return string(log)
}
