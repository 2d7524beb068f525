package bus

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/internal/testkit/testbed"
)

// newLog returns a stream of so many messages, from which some may be deleted.
func newLog(t *testing.T, messages int) Log {
	quiet := slog.New(slog.DiscardHandler)
	server, err := Embed(t.TempDir(), quiet)
	testbed.Check(t, err)
	t.Cleanup(server.Close)
	b, err := Open(t.Context(), server.Conn, Options{}, quiet)
	testbed.Check(t, err)
	t.Cleanup(b.Close)

	log := b.Log("A")
	_, err = b.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: log.stream, Subjects: []string{log.subject}, AllowDirect: true})
	testbed.Check(t, err)
	for range messages {
		_, err := log.Append(t.Context(), nil)
		testbed.Check(t, err)
	}
	return log
}

func lostPositions(t *testing.T, log Log, through uint64) (lost []uint64, err error) {
	err = log.Scan(t.Context(), 1, through, func(message Message) error {
		if message.Stamp == 0 {
			lost = append(lost, message.Position)
		}
		return nil
	})
	return lost, err
}

// A mirror that keeps one message answers a share of the reads, and lacks messages as a replica does that is catching up.
func TestAReplicaThatIsBehindLosesNoMessage(t *testing.T) {
	log := newLog(t, 3)
	_, err := log.bus.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: "BEHIND", Mirror: &jetstream.StreamSource{Name: log.stream}, MaxMsgs: 1, AllowDirect: true, MirrorDirect: true,
	})
	testbed.Check(t, err)
	testbed.Eventually(t, "the mirror to answer", func() error {
		if found, err := log.fetch(t.Context(), 1, 1); err != nil || len(found) > 0 && found[0].Position == 1 {
			return errors.Join(err, errors.New("the stream itself did"))
		}
		return nil
	})

	whole := 0
	for range 100 {
		lost, err := lostPositions(t, log, 3)
		if len(lost) > 0 || err != nil && !errors.Is(err, ErrUnavailable) {
			t.Fatalf("the scan lost %v, and ended with %v", lost, err)
		}
		if err == nil {
			whole++
		}
	}
	if whole < 90 {
		t.Errorf("only %d of 100 scans got through", whole)
	}
}

func TestAHoleInTheStreamIsALostMessage(t *testing.T) {
	log := newLog(t, 5)
	stream, err := log.bus.js.Stream(t.Context(), log.stream)
	testbed.Check(t, err)
	for _, position := range []uint64{2, 5} {
		testbed.Check(t, stream.DeleteMsg(t.Context(), position))
	}
	if lost, err := lostPositions(t, log, 5); err != nil || !slices.Equal(lost, []uint64{2, 5}) {
		t.Errorf("the scan lost %v, and ended with %v", lost, err)
	}
}
