package bus

import (
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Server is a NATS server with JetStream that runs inside this process.
type Server struct {
	nats *server.Server
	url  string
}

// Embed starts a server on 127.0.0.1 that keeps its data in dir and admits
// clients that know token. Port 0 picks a free one.
func Embed(dir, token string, port int) (*Server, error) {
	if port == 0 {
		port = server.RANDOM_PORT
	}
	s, err := server.NewServer(&server.Options{
		Host:          "127.0.0.1",
		Port:          port,
		Authorization: token,
		JetStream:     true,
		StoreDir:      dir,
		SyncAlways:    true, // the outbox deletes what is confirmed, so confirmed must mean on disk
		MaxPayload:    2 * mebibyte,
		// Each stream reserves its MaxBytes against this. By default it is the free space, and a nearly full disk would get no streams.
		JetStreamMaxStore: 2048 * mebibyte,
		NoSigs:            true,
	})
	if err != nil {
		return nil, fmt.Errorf("configure the embedded bus: %w", err)
	}
	fatal := make(fatalLog, 1)
	s.SetLogger(fatal, false, false)
	s.Start() // returns once it is listening or has failed
	select {
	case err = <-fatal:
	default:
		if !s.ReadyForConnections(time.Minute) {
			err = errAway
		}
	}
	if err != nil {
		s.Shutdown()
		return nil, fmt.Errorf("start the embedded bus: %w", err)
	}
	address := url.URL{Scheme: "nats", User: url.User(token), Host: s.Addr().String()}
	return &Server{nats: s, url: address.String()}, nil
}

// URL is the server's address. It includes the token, so do not log it.
func (s *Server) URL() string { return s.url }

// Port is the port that the server listens on.
func (s *Server) Port() int { return s.nats.Addr().(*net.TCPAddr).Port }

// Close stops the server and waits until its files are closed.
func (s *Server) Close() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}

// fatalLog keeps the first fatal log line, which is the only place where the
// server says why it could not start.
type fatalLog chan error

func (l fatalLog) Fatalf(format string, args ...any) {
	select {
	case l <- fmt.Errorf(format, args...):
	default:
	}
}

func (fatalLog) Errorf(string, ...any)  {}
func (fatalLog) Warnf(string, ...any)   {}
func (fatalLog) Noticef(string, ...any) {}
func (fatalLog) Debugf(string, ...any)  {}
func (fatalLog) Tracef(string, ...any)  {}
