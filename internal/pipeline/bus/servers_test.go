package bus

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brink-rl/brink/internal/pipeline/objects"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/pkg/episode"
	"github.com/brink-rl/brink/pkg/spec"
)

// A site is real NATS servers, with one process's bus on them.
type site struct {
	*Bus
	t       *testing.T
	servers []*testbed.Process
}

func newSite(t *testing.T, servers ...*testbed.Process) *site {
	t.Parallel()
	for _, server := range servers {
		server.Start()
	}
	s := &site{t: t, servers: servers}
	s.Bus = s.open()
	return s
}

// open returns another process's bus.
func (s *site) open() (b *Bus) {
	conn, err := nats.Connect(s.servers[0].Address, nats.MaxReconnects(-1), nats.ReconnectWait(10*time.Millisecond))
	testbed.Check(s.t, err)
	s.t.Cleanup(conn.Close)
	s.persist("the registry", func() (err error) {
		b, err = Open(s.t.Context(), conn, Options{}, slog.New(slog.DiscardHandler))
		return err
	})
	s.t.Cleanup(b.Close)
	return b
}

// persist repeats a call while NATS is unavailable, and ends the test on any other error.
func (s *site) persist(what string, call func() error) {
	s.t.Helper()
	testbed.Eventually(s.t, what, func() error {
		err := call()
		if err != nil && !errors.Is(err, ErrUnavailable) {
			s.t.Fatalf("%s: %v", what, err)
		}
		return err
	})
}

var plain = api.Settings{Settings: spec.Settings{Features: []string{"x"}}}

func (s *site) model(name string) (m *Model) {
	s.t.Helper()
	s.persist("a model", func() error { return s.Create(s.t.Context(), name, plain) })
	m, err := s.Find(s.t.Context(), name)
	testbed.Check(s.t, err)
	return m
}

func producer(n int) string { return fmt.Sprintf("producer-%03d-end", n) }

// entry returns a batch of about so many bytes.
func entry(n, size int) []Entry {
	states := episode.Rows{Width: 1, Values: slices.Repeat([]float32{float32(n)}, size/4)}
	return []Entry{NewEntry(&episode.Batch{Producer: producer(n), Sequence: 1, Segments: []episode.Segment{{Episode: "e", States: states}}}, "")}
}

// fill appends the entries from 1 through count, and returns the last position.
func (s *site) fill(m *Model, count, size int) (position uint64) {
	s.t.Helper()
	for n := 1; n <= count; n++ {
		s.persist("an append", func() (err error) {
			position, err = s.Log(m.ID).Append(s.t.Context(), entry(n, size))
			return err
		})
	}
	return position
}

// contents reads a stream from an anchor as a follower does, and as a rebuild does. It
// returns the number of each batch, and "lost" for each message that cannot be read.
func (s *site) contents(m *Model, after, through uint64) string {
	s.t.Helper()
	var followed, scanned []string
	describe := func(list *[]string, message Message) error {
		batches, err := message.Batches()
		if err != nil {
			*list = append(*list, "lost")
		}
		for _, batch := range batches {
			*list = append(*list, fmt.Sprint(batch.Segments[0].States.Values[batch.Steps()]))
		}
		return nil
	}
	ctx, log := s.t.Context(), s.Log(m.ID)
	s.persist("a scan", func() error {
		scanned = nil
		return log.Scan(ctx, after+1, through, func(message Message) error { return describe(&scanned, message) })
	})
	for at := (Anchor{Position: after}); at.Position < through; {
		s.persist("the next message", func() error {
			messages, err := log.After(ctx, at)
			if len(messages) == 0 {
				return errors.Join(err, ErrUnavailable)
			}
			at = messages[0].Anchor
			return describe(&followed, messages[0])
		})
	}
	if !slices.Equal(followed, scanned) {
		s.t.Fatalf("a follower read %v and a scan %v", followed, scanned)
	}
	return strings.Join(scanned, " ")
}

func (s *site) expect(got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("got %q, want %q", got, want)
	}
}

// damage restarts a server with a bit flipped in each of the given texts.
func (s *site) damage(server *testbed.Process, stream string, texts ...string) {
	testbed.Check(s.t, server.Stop())
	for _, text := range texts {
		testbed.FlipBit(s.t, server, stream, []byte(text))
	}
	server.Start()
}

func TestAFlippedBitLosesOneMessage(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", ""))
	m := s.model("m")
	s.fill(m, 7, 1000)
	s.damage(s.servers[0], s.Log(m.ID).stream, producer(1), producer(3), producer(4), producer(7))
	s.expect(s.contents(m, 0, 7), "lost 2 lost lost 5 6 lost")
	s.expect(s.contents(m, 0, s.fill(m, 1, 1000)), "lost 2 lost lost 5 6 lost 1")
	for _, before := range []uint64{3, 5} {
		testbed.Check(t, s.Log(m.ID).Trim(t.Context(), before, []byte("checkpoint")))
	}
	s.expect(s.contents(m, 4, s.fill(m, 1, 1000)), "5 6 lost 1 1")
}

func TestAFlippedBitInTheRegistryLosesOneModel(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", ""))
	s.model("first")
	s.model("second")
	s.damage(s.servers[0], bucketStream, `"name":"second"`)
	if models := s.open().Models(); len(models) != 1 || models[0].Name != "first" {
		t.Errorf("the models are %v", models)
	}
	b := s.open()
	if err := b.Create(t.Context(), "second", plain); b.LostRecords() != 1 || !strings.Contains(fmt.Sprint(err), "Restore a backup") {
		t.Errorf("%d records are lost, and making the model again gives %v", b.LostRecords(), err)
	}
}

func TestAnAccountThatDemandsSizes(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", "", testbed.Account("max_file: 256MB, max_bytes_required: true, disk_max_stream_bytes: 8MB")))
	for _, name := range []string{"a", "b", "c"} {
		m := s.model(name)
		s.fill(m, 3, 1000)
		for i, size := range []int{1000, 3 << 20} {
			checkpoint := bytes.Repeat([]byte{7}, size)
			testbed.Check(t, s.Log(m.ID).Trim(t.Context(), uint64(2+i), checkpoint))
			if stored, err := s.Log(m.ID).Checkpoint(t.Context()); !bytes.Equal(stored, checkpoint) {
				t.Fatalf("the checkpoint has %d bytes of %d: %v", len(stored), size, err)
			}
		}
	}
}

func TestTheLastStreamIsAFinalRefusal(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", "", testbed.Account("max_streams: 6")))
	first := s.model("first")
	err := s.Create(t.Context(), "second", plain)
	if !errors.Is(err, ErrRefused) || errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "max_streams") {
		t.Fatalf("got %v", err)
	}
	// The streams that the refused model was given have gone, which leaves room for a checkpoint.
	s.fill(first, 2, 100)
	testbed.Check(t, s.Log(first.ID).Trim(t.Context(), 2, []byte("checkpoint")))
}

func TestALoneLeafNodeKeepsOneCopy(t *testing.T) {
	address := testbed.FreeAddress(t)
	hub := testbed.NewNATS(t, "hub", "domain: hub", fmt.Sprintf("leafnodes { listen: %q }", address))
	leaf := testbed.NewNATS(t, "leaf", "domain: leaf", fmt.Sprintf(`leafnodes { remotes: [{url: "nats://%s"}] }`, address))
	s := newSite(t, leaf, hub)
	if s.conn.ConnectedClusterName() == "" {
		t.Fatal("the leaf node names no cluster, so the test shows nothing")
	}
	m := s.model("m")
	s.expect(s.contents(m, 0, s.fill(m, 2, 100)), "1 2")
}

func TestMessagesFollowTheServersPayloadLimit(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			s := newSite(t, testbed.NewNATSCluster(t, nodes, "", "max_payload: 64KB")...)
			m := s.model("m")
			last := s.fill(m, 3, 200_000) // in four pieces each
			s.expect(s.contents(m, 0, last), "1 2 3")
			s.expect(s.contents(m, 6, last), "2 3")

			testbed.Check(t, s.Log(m.ID).Trim(t.Context(), 7, make([]byte, 300_000)))
			s.expect(s.contents(m, 6, last), "2 3")
			if nodes == 1 {
				s.damage(s.servers[0], s.Log(m.ID).stream, producer(2))
				s.expect(s.contents(m, 6, last), "lost 3")
			}
		})
	}
}

// overfill appends to a model until the store refuses, and returns the last position.
func (s *site) overfill(m *Model) (last uint64) {
	testbed.Eventually(s.t, "a refusal", func() error {
		for {
			position, err := s.Log(m.ID).Append(s.t.Context(), entry(1, 200_000))
			if errors.Is(err, ErrFull) {
				return nil
			} else if err != nil {
				return err
			}
			last = position
		}
	})
	return last
}

func TestDeletingFreesAFullStore(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			s := newSite(t, testbed.NewNATSCluster(t, nodes, "max_file_store: 3MB")...)
			large, other := s.model("large"), s.model("other")
			ctx, cancel := large.Context(t.Context())
			defer cancel()
			s.overfill(large)
			_, err := s.Delete(t.Context(), "large")
			testbed.Check(t, err)
			<-ctx.Done()
			s.expect(s.contents(other, 0, s.fill(other, 3, 200_000)), "1 2 3")
		})
	}
}

func TestAModelTooSmallToMakeRoomIsStillDeleted(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", "max_file_store: 3MB"))
	large, small, other := s.model("large"), s.model("small"), s.open()
	s.overfill(large)
	_, err := s.Delete(t.Context(), "small")
	testbed.Check(t, errors.Join(err, other.Refresh(t.Context())))
	if other.ByID(small.ID) != nil || other.ByID(large.ID) == nil {
		t.Errorf("another process knows the models %v", other.Models())
	}
}

func TestKeepBytesFreesAFullStore(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", "max_file_store: 3MB"))
	m, writer := s.model("m"), s.open()
	last := s.overfill(m)
	if err := writer.Log(m.ID).Trim(t.Context(), 3, make([]byte, 1<<20)); !errors.Is(err, ErrFull) {
		t.Fatalf("a trim that makes no room for its checkpoint gave %v", err)
	}
	s.expect(s.contents(m, 0, 2), "1 1")

	trimmed := make(chan error, 1)
	go func() {
		for seen := writer.ByID(m.ID); ; {
			work := seen.Work.Next()
			if seen.KeepBytes() > 0 || !Wait(t.Context(), work) {
				break
			}
		}
		trimmed <- writer.Log(m.ID).Trim(t.Context(), last, []byte("checkpoint"))
	}()
	record := m.Record
	record.Settings.KeepBytes = api.MinKeepBytes
	testbed.Check(t, errors.Join(s.Update(t.Context(), record), <-trimmed))
	checkpoint, err := s.Log(m.ID).Checkpoint(t.Context())
	testbed.Check(t, err)
	s.expect(string(checkpoint), "checkpoint")
	s.fill(m, 3, 200_000)
}

func TestAStallReachesEveryProcessAndClearsItself(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", ""))
	m := s.model("m")
	elsewhere := s.open().ByID(m.ID)
	await := func(want string) {
		t.Helper()
		testbed.Eventually(t, want, func() error {
			var got []string
			for _, stall := range elsewhere.Stalls() {
				got = append(got, stall.Work+": "+stall.Reason)
			}
			if strings.Join(got, ", ") != want {
				return fmt.Errorf("the stalls are %q", got)
			}
			return nil
		})
	}
	ctx, cancel := context.WithCancel(t.Context())
	s.Report(ctx, m.ID, "graph", errors.New("panic: a bug\nand its stack"))
	s.Report(t.Context(), m.ID, "monitor", errors.New("no room"))
	await("graph: panic: a bug, monitor: no room")
	s.Report(t.Context(), m.ID, "monitor", nil)
	await("graph: panic: a bug")
	cancel()
	await("")
}

func TestTheSweepFindsWhatNoNoticeAnnounced(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", ""))
	grown, lost := s.model("grown"), s.model("lost")
	testbed.Check(t, s.sweepStreams(t.Context()))
	woken := []<-chan struct{}{grown.Work.Next(), lost.Work.Next()}
	_, err := s.js.Publish(t.Context(), s.Log(grown.ID).subject, encodeMessage(entry(1, 100)))
	testbed.Check(t, errors.Join(err, s.js.DeleteStream(t.Context(), s.Log(lost.ID).stream), s.sweepStreams(t.Context())))
	for _, work := range woken {
		<-work
	}
	if _, gone := lost.Stream(); !gone || grown.Position(Ingest) != 1 {
		t.Errorf("the lost stream is gone: %v, and the other ends at %d", gone, grown.Position(Ingest))
	}
}

func TestADamagedObjectIsMissingAndCanBeStoredAgain(t *testing.T) {
	s := newSite(t, testbed.NewNATS(t, "nats", ""))
	ctx, bucket := t.Context(), s.Objects(Forecasts, s.model("m").ID)
	content := func(name string) []byte { return append([]byte("content of "+name), make([]byte, 300_000)...) }
	names := []string{"sound", "chunk", "entry"}
	for _, name := range names {
		testbed.Check(t, bucket.Put(ctx, name, content(name)))
	}
	s.damage(s.servers[0], "OBJ_"+bucket.Name, "content of chunk", `"name":"entry"`)
	s.persist("the listing", func() error {
		listed, err := bucket.List(ctx)
		if err == nil && len(listed) != 2 {
			t.Errorf("the listing is %v", listed)
		}
		return err
	})
	for _, name := range names {
		if name != "sound" {
			if _, err := bucket.Get(ctx, name); !errors.Is(err, objects.ErrNotFound) {
				t.Errorf("with a damaged %s, Get gave %v", name, err)
			}
			testbed.Check(t, bucket.Replace(ctx, name, content(name)))
		}
		if data, err := bucket.Get(ctx, name); !bytes.Equal(data, content(name)) {
			t.Errorf("%s has %d bytes: %v", name, len(data), err)
		}
	}
}
