// Package console holds what every command needs to talk to a terminal:
// progress bars, JSON output, and users' text made safe to print.
package console

import (
	"encoding/json"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Progress returns a bar on standard error, which is drawn only on a terminal or with
// BRINK_PROGRESS=1, and erased when it finishes. A total of -1 gives a spinner.
func Progress(label string, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total,
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd())) || os.Getenv("BRINK_PROGRESS") == "1"),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true), // or a spinner that counts nothing would never start
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)
}

// JSON writes value as indented JSON, ending in a newline.
func JSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Text returns a user's text as it is, or quoted where it holds a character
// that a terminal would act on.
func Text(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.Quote(s)
	}
	return s
}
