package child_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/brink-rl/brink/internal/search/child"
)

func start(t *testing.T, script string, options child.Options) *child.Process {
	t.Helper()
	p, err := child.Start([]string{"sh", "-c", script}, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func TestALineLargerThanThePipesComesBack(t *testing.T) {
	p := start(t, "cat", child.Options{Timeout: time.Minute})
	for _, size := range []int{4 << 20, 0, 3} {
		request := bytes.Repeat([]byte("x"), size)
		if answer, err := p.Exchange(t.Context(), request); err != nil || !bytes.Equal(answer, request) {
			t.Fatalf("%d bytes came back as %d: %v", size, len(answer), err)
		}
	}
	if extra := p.Leftover(); extra != nil {
		t.Errorf("left over: %q", extra)
	}
}

func TestTheLastAnswerAndStandardErrorSurviveAnExit(t *testing.T) {
	var stderr bytes.Buffer
	p := start(t, `read x; echo note >&2; printf '7\r\n'`, child.Options{Stderr: &stderr})
	answer, err := p.Exchange(t.Context(), nil)
	p.Close()
	if err != nil || string(answer) != "7" || stderr.String() != "note\n" {
		t.Errorf("got %q, %v, and %q on standard error", answer, err, &stderr)
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	for script, want := range map[string]string{
		"exit 3":                        "exit status 3",
		"kill -9 $$":                    "signal: killed",
		"sleep 600 & exit 4":            "exit status 4",
		"exec >&-; sleep 600":           "closed its standard output",
		"read x; printf '%0200d\\n' 1":  "more than 100 bytes",
		"while :; do echo chatty; done": "nothing had asked for",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			p := start(t, script, child.Options{Timeout: time.Minute, MaxLine: 100})
			var err error
			for err == nil {
				_, err = p.Exchange(t.Context(), nil)
			}
			if !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAHangEndsByTimeoutOrCancellation(t *testing.T) {
	// The request is too large for the pipe of a program that reads nothing.
	request := make([]byte, 1<<20)
	_, err := start(t, "sleep 600", child.Options{Timeout: 50 * time.Millisecond}).Exchange(t.Context(), request)
	if err == nil || !strings.Contains(err.Error(), "gave no answer within 50ms") || !strings.Contains(err.Error(), "flush") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := start(t, "sleep 600", child.Options{}).Exchange(ctx, request); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	// The pipe reaches its end only once every process that inherited it is gone.
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer read.Close()
	p := start(t, "trap '' TERM; sleep 600 & read x; echo ready; wait", child.Options{Stderr: write})
	write.Close()
	if _, err := p.Exchange(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	p.Close()
	_ = read.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(read); err != nil {
		t.Errorf("a process outlived Close: %v", err)
	}
}

func TestThereIsNoShell(t *testing.T) {
	if _, err := child.Start([]string{"echo 1"}, child.Options{}); err == nil || !strings.Contains(err.Error(), "without a shell") {
		t.Errorf("got %v", err)
	}
}
