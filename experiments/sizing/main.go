// Command sizing loads each log into a fleet of its own, and prints the table
// of docs/operations.md: what the stores hold, and each service's peak memory.
// It needs Linux.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/brink-rl/brink/internal/testkit/fleettest"
	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func main() {
	fmt.Println("| Features | Transitions | Nodes | Edges | Stream | Redis | ingest | graph | risk | explain |")
	for _, path := range os.Args[1:] {
		if err := testbed.Run(context.Background(), func(t testbed.T) { measure(t, path) }); err != nil {
			log.Fatal(err)
		}
	}
}

func measure(t testbed.T, path string) {
	f := fleettest.Start(t, fleettest.Options{Replicas: 1})
	load := exec.Command(os.Getenv("BRINK_BIN"), "load", "sized", path, "--wait")
	load.Stderr = os.Stderr
	load.Env = append(os.Environ(), "BRINK_TOKEN="+fleettest.AdminToken,
		"BRINK_URL=http://"+f.Services["explain"][0].Address, "BRINK_INGEST_URL=http://"+f.Services["ingest"][0].Address)
	testbed.Check(t, load.Run())

	status, err := f.Client.Model("sized").Status(t.Context())
	testbed.Check(t, err)
	journals := redis.NewClient(&redis.Options{Addr: f.Redis.Address})
	defer journals.Close()
	memory, err := journals.Info(t.Context(), "memory").Result()
	testbed.Check(t, err)

	fmt.Printf("| %d | %d | %d | %d | %.0f MB | %.0f MB |", len(status.Features), status.Transitions, status.Nodes, status.Edges,
		float64(status.StreamBytes)/1e6, field(t, memory, "used_memory_peak")/1e6)
	for _, replica := range f.Replicas() {
		process, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", replica.PID()))
		testbed.Check(t, err)
		fmt.Printf(" %.0f MB |", field(t, string(process), "VmHWM")*1024/1e6)
	}
	fmt.Println()
}

// field returns the number after "name:" in a report.
func field(t testbed.T, report, name string) float64 {
	match := regexp.MustCompile(name + `:\s*(\d+)`).FindStringSubmatch(report)
	if match == nil {
		t.Fatalf("no %s in %s", name, report)
	}
	number, err := strconv.ParseFloat(match[1], 64)
	testbed.Check(t, err)
	return number
}
