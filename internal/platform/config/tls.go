package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"sync"
	"time"
)

// A KeyPair names the PEM files of a certificate and its private key.
type KeyPair struct {
	Cert string
	Key  string
}

func (p KeyPair) check(prefix string) error {
	if p == (KeyPair{}) {
		return nil
	}
	if p.Cert == "" || p.Key == "" {
		return fmt.Errorf("set both %s_CERT and %[1]s_KEY, or neither", prefix)
	}
	if !isFile(p.Key) { // say nothing of the value, which may be the key itself
		return fmt.Errorf("%s_KEY must be the path of a PEM file that exists", prefix)
	}
	if _, err := tls.LoadX509KeyPair(p.Cert, p.Key); err != nil {
		return fmt.Errorf("%s_CERT and %[1]s_KEY: %w", prefix, err)
	}
	return nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// Loader returns a function that gives the certificate as it is now on disk,
// at most a second late, so that a renewal needs no restart. While the two
// files do not match, as in the middle of a renewal, the last good pair serves.
func (p KeyPair) Loader() func() (*tls.Certificate, error) {
	var (
		mu     sync.Mutex
		good   *tls.Certificate
		loaded time.Time
	)
	return func() (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if good == nil || time.Since(loaded) > time.Second {
			pair, err := tls.LoadX509KeyPair(p.Cert, p.Key)
			if err == nil {
				good = &pair
			} else if good == nil {
				return nil, err
			}
			loaded = time.Now()
		}
		return good, nil
	}
}

// ClientTLS names the PEM files for a connection to NATS or Redis.
type ClientTLS struct {
	CA string // trusted instead of the system's authorities
	KeyPair
}

// config returns nil if no file is named.
func (c ClientTLS) config(prefix string) (*tls.Config, error) {
	if c == (ClientTLS{}) {
		return nil, nil
	}
	if err := c.check(prefix); err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.Cert != "" {
		load := c.Loader()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return load() }
	}
	if c.CA != "" {
		authorities, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, fmt.Errorf("%s_CA: %w", prefix, err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s_CA: %s holds no PEM certificate", prefix, c.CA)
		}
	}
	return config, nil
}
