package bus

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// startCluster starts three servers that form one JetStream cluster.
func startCluster(t *testing.T) (nodes []*server.Server, url string) {
	t.Helper()
	// Routes are named before any server listens, so their ports are picked here.
	var ports []int
	var routes, urls []string
	var reserved []net.Listener
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		reserved = append(reserved, listener)
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
		routes = append(routes, "nats://"+listener.Addr().String())
	}
	for i, port := range ports {
		node, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("node", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: "s3cret",
			JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
			Routes:  server.RoutesFromStr(strings.Join(routes, ",")),
		})
		must(t, err)
		must(t, reserved[i].Close())
		node.Start()
		t.Cleanup(func() { node.Shutdown(); node.WaitForShutdown() })
		nodes, urls = append(nodes, node), append(urls, "nats://s3cret@"+node.Addr().String())
	}
	eventually(t, "the cluster has formed", func() bool {
		return slices.ContainsFunc(nodes, func(n *server.Server) bool { return len(n.JetStreamClusterPeers()) == 3 })
	})
	return nodes, strings.Join(urls, ",")
}

func TestReplicatedBusSurvivesTheLossOfTheLeadingServer(t *testing.T) {
	nodes, url := startCluster(t)
	t.Parallel()
	b, err := Connect(Config{URL: url, Replicas: 3})
	must(t, err)
	t.Cleanup(b.Close)
	publish(t, b, notes, note{"a", 0})

	var leader string
	for _, name := range []string{"KV_" + Rules, "KV_" + Faults, "sms-express", "sms-bulk", parkedStream, notes.Stream} {
		eventually(t, name+" is on three servers", func() bool {
			stream, err := b.stream(t.Context(), name)
			if err != nil {
				return false
			}
			leader = stream.CachedInfo().Cluster.Leader
			return leader != "" && stream.CachedInfo().Config.Replicas == 3
		})
	}
	var done record[note]
	consume(t, b, Consumer[note]{AckWait: callTimeout}, func(_ context.Context, v note) error { done.add(v); return nil })
	done.await(t, 1)

	nodes[slices.IndexFunc(nodes, func(n *server.Server) bool { return n.Name() == leader })].Shutdown()
	publish(t, b, notes, note{"a", 1})
	eventually(t, "the next message is handled", func() bool { return slices.Contains(done.all(), note{"a", 1}) })
}

func TestImpossibleReplicasAreRefused(t *testing.T) {
	k := newBroker(t)
	for _, n := range []int{-1, 6} {
		if _, err := Connect(Config{URL: k.URL(), Replicas: n}); err == nil {
			t.Errorf("%d replicas were accepted", n)
		}
	}
}
