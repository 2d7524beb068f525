package testbed

import (
	"fmt"
	"slices"
	"strings"
)

// StartRedis starts a Redis server that keeps its data across restarts.
func StartRedis(t T, arguments ...string) *Process {
	t.Helper()
	p := NewRedis(t, arguments...)
	p.Start()
	return p
}

// NewRedis is like StartRedis, but leaves the start to the caller.
func NewRedis(t T, arguments ...string) *Process {
	p := NewProcess(t, "redis")
	p.Command = append([]string{"redis-server", "--bind", "127.0.0.1", "--port", p.Port(), "--save", "", "--appendonly", "yes"}, arguments...)
	return p
}

// NewNATS returns a NATS server with JetStream that has not been started. The
// settings go inside its jetstream block, and the others beside it.
func NewNATS(t T, name, jetstream string, others ...string) *Process {
	p := NewProcess(t, name)
	config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {\nstore_dir: store\nsync_interval: always\n%s\n}\n%s\n",
		name, p.Address, jetstream, strings.Join(others, "\n"))
	p.Command = []string{"nats-server", "--config", WriteFile(t, config)}
	return p
}

// NewNATSCluster returns so many servers as NewNATS does, which form a cluster if they are several.
func NewNATSCluster(t T, count int, jetstream string, others ...string) (nodes []*Process) {
	var routes []string
	for range count {
		routes = append(routes, FreeAddress(t))
	}
	for i, route := range routes {
		cluster := ""
		if count > 1 {
			cluster = fmt.Sprintf("cluster {\nname: test\nlisten: %q\nroutes: [\"nats://%s\"]\n}", route, strings.Join(routes, `", "nats://`))
		}
		nodes = append(nodes, NewNATS(t, fmt.Sprint("nats-", i), jetstream, append(slices.Clip(others), cluster)...))
	}
	return nodes
}

// Account returns the settings that put every client of a NATS server in one account, with the given limits.
func Account(limits string) string {
	return fmt.Sprintf("accounts { brink { users: [{user: brink}], jetstream: {%s} } }\nno_auth_user: brink", limits)
}
