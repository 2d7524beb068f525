package present

import "testing"

func TestANumberThatRoundsToAThousandHasNoExponent(t *testing.T) {
	if got := numbers([]float64{999.4, 999.7, -999.5, 12345}); got != "[999, 1000, -1000, 12345]" {
		t.Errorf("got %s", got)
	}
}
