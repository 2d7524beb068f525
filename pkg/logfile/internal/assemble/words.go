package assemble

import "strings"

// words numbers texts, so that a row of floats can hold them.
type words struct {
	numbers map[string]float32
	list    []string
}

// maxWords is the number of texts that are told apart. Later ones read as blank.
const maxWords = 1 << 20

func newWords() *words { return &words{numbers: map[string]float32{}} }

func (w *words) number(text string) float32 {
	if text == "" {
		return nan
	}
	number, known := w.numbers[text]
	if !known && len(w.list) == maxWords {
		return nan
	} else if !known {
		number, text = float32(len(w.list)), strings.Clone(text)
		w.numbers[text], w.list = number, append(w.list, text)
	}
	return number
}

func (w *words) text(number float32) string {
	if number != number {
		return ""
	}
	return w.list[int(number)]
}
