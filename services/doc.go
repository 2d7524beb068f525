// Package services is the parent of the four services, which never import each
// other. Its tests run them together, on an embedded NATS server, and stop and
// start each on its own.
package services
