// Package bench measures the embedded server over HTTP beside a PostgreSQL queue and NATS JetStream. Run it with make bench.
package bench
