package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// leastHeadroom is how much may be allocated between two collections, however small the heap is.
// By Go's default, streaming a log through a heap of 4 MB would collect every few milliseconds.
const leastHeadroom = 32 << 20

// keepHeadroom raises the collector's percentage while the heap is small, unless GOGC is set.
func keepHeadroom() {
	if os.Getenv("GOGC") == "" {
		adjustHeadroom(0)
	}
}

// adjustHeadroom is given the percentage in force, and runs again after the next collection.
func adjustHeadroom(was int) {
	const usualPercent, leastHeap = 100, 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := max(usualPercent, int(100*leastHeadroom/max(live[0].Value.Uint64(), leastHeap)))
	if percent != was {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), adjustHeadroom, percent)
}
