package rowsort

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEqualsAStableSortInMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		sorter, err := New(4, 2, 1+random.IntN(400))
		if err != nil {
			t.Fatal(err)
		}
		var want [][]byte
		for i := range random.IntN(300) {
			want = append(want, []byte{byte(random.IntN(3)), byte(random.IntN(9)), byte(i), byte(i >> 8)})
			if err := sorter.Add(want[i]); err != nil {
				t.Fatal(err)
			}
		}
		slices.SortStableFunc(want, func(a, b []byte) int { return bytes.Compare(a[:2], b[:2]) })
		for range 2 {
			var got [][]byte
			reader, err := sorter.Read()
			for err == nil {
				var record []byte
				if record, err = reader.Next(); err == nil {
					got = append(got, slices.Clone(record))
				}
			}
			if !errors.Is(err, io.EOF) || !slices.EqualFunc(got, want, bytes.Equal) {
				t.Fatalf("got %v and %v, want %v", got, err, want)
			}
		}
		sorter.Close()
	}
}

func TestNatural(t *testing.T) {
	want := []string{"0.csv", "1.csv", "10.csv", "a-02/b", "a-2/b", "a-9/b", "a-10/a"}
	backwards := slices.Clone(want)
	slices.Reverse(backwards)
	if got := Natural(backwards); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
