package testbed

import (
	"os"
	"testing"
)

func TestAFailingProgramLeavesNothingBehind(t *testing.T) {
	var server *Process
	err := Run(t.Context(), func(program T) {
		server = StartRedis(program)
		program.Fatalf("gave up")
		t.Error("Fatalf returned")
	})
	if err == nil || err.Error() != "gave up" {
		t.Errorf("Run returned %v", err)
	}
	if _, err := os.Stat(server.Dir); server.Running() || err == nil {
		t.Error("the server or its folder is still there")
	}
}
