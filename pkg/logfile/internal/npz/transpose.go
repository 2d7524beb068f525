package npz

import "io"

// A transposer reads a spooled Fortran-order array in row order, a block of rows at a time.
type transposer struct {
	array        *Array
	stored       []int // for each value of a row, its place among the stored columns
	next         int   // the first row of the next block
	block, strip []byte
	unread       []byte
}

func newTransposer(a *Array) *transposer {
	const blockBytes = 4 << 20
	stored, stride := []int{0}, 1
	for _, n := range a.Shape[1:] {
		var longer []int
		for _, place := range stored {
			for i := range n {
				longer = append(longer, place+i*stride)
			}
		}
		stored, stride = longer, stride*n
	}
	rows := max(1, min(a.Len(), blockBytes/len(a.row)))
	return &transposer{array: a, stored: stored, block: make([]byte, rows*len(a.row)), strip: make([]byte, rows*a.Type.Size)}
}

func (t *transposer) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		if err := t.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *transposer) fill() error {
	a, size := t.array, t.array.Type.Size
	rows := min(len(t.strip)/size, a.Len()-t.next)
	if rows == 0 {
		return io.EOF
	}
	for column, place := range t.stored {
		if _, err := a.turned.ReadAt(t.strip[:rows*size], int64(place*a.Len()+t.next)*int64(size)); err != nil {
			return err
		}
		for row := range rows {
			copy(t.block[row*len(a.row)+column*size:], t.strip[row*size:(row+1)*size])
		}
	}
	t.next, t.unread = t.next+rows, t.block[:rows*len(a.row)]
	return nil
}
