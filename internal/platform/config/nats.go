package config

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// NATS says how to reach an external NATS server or cluster.
type NATS struct {
	URL      Secret // one or more, separated by commas; may hold credentials
	User     string
	Password Secret
	Token    Secret
	Creds    string // a credentials file with a JWT and its seed
	TLS      ClientTLS
}

func (n NATS) check() error {
	for _, address := range n.URL.List() {
		if !wellFormed(address) {
			return errors.New("BRINK_NATS_URL must look like nats://host:4222 or tls://host:4222, with commas between several. " +
				"Percent-encode a password in it, or use BRINK_NATS_USER and BRINK_NATS_PASSWORD")
		}
	}
	if n.URL != "" && n.Password != "" && n.User == "" {
		return errors.New("BRINK_NATS_PASSWORD needs BRINK_NATS_USER")
	}
	if n.Creds != "" && !isFile(n.Creds) {
		return errors.New("BRINK_NATS_CREDS must be the path of a credentials file that exists")
	}
	_, err := n.TLS.config("BRINK_NATS_TLS")
	return err
}

// wellFormed keeps a URL from parsers whose errors quote it. An @ after the
// host betrays a password that was not encoded, and was taken for the host.
func wellFormed(address string) bool {
	u, err := url.Parse(address)
	return err == nil && strings.Contains(address, "://") && !strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")
}

// Connect connects to NATS under the given client name. Once connected, it
// reconnects for ever. Later options override earlier ones.
func (n NATS) Connect(name string, extra ...nats.Option) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name(name),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		// Notice a server that vanished without closing the connection.
		nats.PingInterval(3 * time.Second),
		nats.MaxPingsOutstanding(3),
		// The default writes past the logger, to standard error.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("NATS reported an error", "error", err) }),
	}
	if n.User != "" {
		options = append(options, nats.UserInfo(n.User, string(n.Password)))
	}
	if n.Token != "" {
		options = append(options, nats.Token(string(n.Token)))
	}
	if n.Creds != "" {
		options = append(options, nats.UserCredentials(n.Creds))
	}
	secure, err := n.TLS.config("BRINK_NATS_TLS")
	if err != nil {
		return nil, err
	}
	if secure != nil {
		options = append(options, nats.Secure(secure))
	}
	conn, err := nats.Connect(strings.Join(n.URL.List(), ","), append(options, extra...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS (check BRINK_NATS_URL and its credentials): %w", err)
	}
	return conn, nil
}

// Unreachable reports whether Connect failed for want of a server, rather than because one refused it.
func Unreachable(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	refusedTLS := ok && network.Op == "remote error"
	return ok && !refusedTLS || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF)
}
