// Package child talks to another program, one line for one line, over its
// standard input and output. Whatever the program does, whether it dies, hangs
// or floods its output, the caller gets an error that says so.
package child

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/brink-rl/brink/internal/platform/console"
)

// ErrUnasked is wrapped by the error for a line that answers no request.
var ErrUnasked = errors.New("which nothing had asked for")

// grace is how long a program gets to end by itself, and again after SIGTERM.
const grace = 2 * time.Second

// Options are the limits on a program.
type Options struct {
	Timeout time.Duration // for each answer; zero waits for ever
	MaxLine int           // bytes in an answer; zero means 64 MiB
	Stderr  io.Writer     // gets the program's standard error; nil means os.Stderr
}

// A Process is a running program, for use by one goroutine at a time. After
// any error, only Close may be called.
type Process struct {
	name    string
	options Options
	cmd     *exec.Cmd
	stdin   *os.File
	stdout  *os.File

	lines   chan []byte   // closed at the end of the output
	readErr error         // set before lines is closed
	exited  chan struct{} // closed once cmd.ProcessState is set
	closing chan struct{}
	once    sync.Once
	failed  bool
}

// Start runs argv, with no shell, in a process group of its own. The caller
// must Close the process.
func Start(argv []string, options Options) (*Process, error) {
	if len(argv) == 0 {
		return nil, errors.New("no command to run")
	}
	options.MaxLine = cmp.Or(options.MaxLine, 64<<20)
	if options.Stderr == nil {
		options.Stderr = os.Stderr
	}
	p := &Process{
		name:    console.Text(argv[0]),
		options: options,
		cmd:     exec.Command(argv[0], argv[1:]...),
		lines:   make(chan []byte, 1),
		exited:  make(chan struct{}),
		closing: make(chan struct{}),
	}
	if err := p.start(); err != nil {
		return nil, fmt.Errorf("cannot start %s: %w. The command runs without a shell: give the program and each argument as separate words", p.name, err)
	}
	go p.read()
	go p.reap()
	return p, nil
}

// start makes its own pipes, since Wait would close those of exec.Cmd while
// the program's last answer may still be unread.
func (p *Process) start() error {
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		stdin.Close()
		return err
	}
	defer childOut.Close()

	p.stdin, p.stdout = stdin, stdout
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = childIn, childOut, p.options.Stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.WaitDelay = grace
	if err := p.cmd.Start(); err != nil {
		stdin.Close()
		stdout.Close()
		return err
	}
	return nil
}

func (p *Process) read() {
	defer close(p.lines)
	scanner := bufio.NewScanner(p.stdout)
	scanner.Buffer(nil, p.options.MaxLine+1)
	for scanner.Scan() {
		select {
		case p.lines <- bytes.Clone(scanner.Bytes()):
		case <-p.closing:
		}
	}
	p.readErr = scanner.Err()
}

// reap ends whatever the program left behind, which could hold its output open.
func (p *Process) reap() {
	_ = p.cmd.Wait() // ProcessState has the outcome.
	p.signal(syscall.SIGKILL)
	close(p.exited)
}

func (p *Process) signal(signal syscall.Signal) {
	_ = syscall.Kill(-p.cmd.Process.Pid, signal) // The group may be gone already.
}

// Name returns the program's name, safe to print.
func (p *Process) Name() string { return p.name }

// Exchange sends request, which holds no newline, as one line, and returns the
// answer without its line ending. The caller owns the answer.
func (p *Process) Exchange(ctx context.Context, request []byte) (answer []byte, err error) {
	defer func() { p.failed = err != nil }()
	select {
	case line, open := <-p.lines:
		if !open {
			return nil, p.ended()
		}
		return nil, fmt.Errorf("%s printed %s, %w. It must print one line for each line that it reads, and anything else to standard error", p.name, Quote(line), ErrUnasked)
	default:
	}
	// Writing beside the read keeps two full pipes from waiting for each other.
	// A write fails only if the program closed its input, which the read reports better.
	line := append(request[:len(request):len(request)], '\n')
	go func() { _, _ = p.stdin.Write(line) }()

	var late <-chan time.Time
	if p.options.Timeout > 0 {
		late = time.After(p.options.Timeout)
	}
	select {
	case line, open := <-p.lines:
		if !open {
			return nil, p.ended()
		}
		return line, nil
	case <-late:
		return nil, fmt.Errorf("%s gave no answer within %v. If it is only slow, raise --timeout. If it buffers its output, flush after each line (in Python: print(..., flush=True))", p.name, p.options.Timeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// ended explains why the output stopped.
func (p *Process) ended() error {
	switch {
	case errors.Is(p.readErr, bufio.ErrTooLong):
		return fmt.Errorf("%s printed a line of more than %d bytes", p.name, p.options.MaxLine)
	case p.readErr != nil:
		return fmt.Errorf("reading from %s: %w", p.name, p.readErr)
	case p.exitsWithin(grace):
		return fmt.Errorf("%s ended before it answered (%v). It must answer line after line until its input ends", p.name, p.cmd.ProcessState)
	default:
		return fmt.Errorf("%s closed its standard output before it answered", p.name)
	}
}

func (p *Process) exitsWithin(wait time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(wait):
		return false
	}
}

// Leftover ends the program's input, and returns a line that it prints after
// its last answer, or nil. Such a line can mean that each answer came one late.
func (p *Process) Leftover() []byte {
	p.stdin.Close()
	select {
	case line := <-p.lines:
		return line
	case <-time.After(grace):
		return nil
	}
}

// Close ends the program's input and, if it does not exit, its whole process
// group: by SIGTERM, then by SIGKILL. It may be called more than once.
func (p *Process) Close() {
	p.once.Do(func() {
		close(p.closing)
		p.stdin.Close()
		patience := grace
		if p.failed {
			patience = grace / 10
		}
		if !p.exitsWithin(patience) {
			p.signal(syscall.SIGTERM)
			if !p.exitsWithin(grace) {
				p.signal(syscall.SIGKILL)
				<-p.exited
			}
		}
		p.stdout.Close()
	})
}

// Quote returns the start of a program's line, quoted for an error message.
func Quote(line []byte) string {
	const most = 80
	if len(line) > most {
		return fmt.Sprintf("%q...", line[:most])
	}
	return fmt.Sprintf("%q", line)
}
