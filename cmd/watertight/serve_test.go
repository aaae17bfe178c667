//go:build unix

package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host/hosttest"
	"github.com/watertight-shop/watertight/internal/secret"
	"github.com/watertight-shop/watertight/internal/testkit"
)

func TestATerminatedServiceFinishesItsCallAndExitsCleanly(t *testing.T) {
	shop, address := hosttest.New(t), "127.0.0.1:"+testkit.FreePort(t)
	peers := testkit.Listen(t) // Ads needs no answer from any other service.
	cmd := exec.CommandContext(t.Context(), os.Args[0], "serve", "ads")
	cmd.Env = append(os.Environ(), "WATERTIGHT_ADDR="+address, "WATERTIGHT_DATA="+shop.Config.Data,
		"WATERTIGHT_NATS="+shop.Config.NATS[0], "WATERTIGHT_PEER_URL=http://"+peers.Addr().String())
	cmd.Stderr = t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of t.Context has killed it, if nothing else has.
	testkit.Eventually(t, "it is ready", func() bool { return send(t, "GET", "http://"+address+"/readyz", "").status == 200 })

	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	say := func(text string, want int) {
		t.Helper()
		_, err := fmt.Fprint(conn, text)
		must(t, err)
		response, err := http.ReadResponse(replies, nil)
		must(t, err)
		defer response.Body.Close()
		if response.StatusCode != want {
			t.Fatalf("got %s, want %d", response.Status, want)
		}
	}
	// The server asks for the body once the handler reads it, so the call is in flight until the body is sent.
	const body = `"tea"`
	say(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: ads\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n",
		api.GetAds.Path(), shop.Secret(secret.Service), len(body)), http.StatusContinue)

	must(t, cmd.Process.Signal(syscall.SIGTERM))
	testkit.Eventually(t, "new calls are refused", func() bool { return send(t, "GET", "http://"+address+"/readyz", "").status == 0 })
	say(body, http.StatusOK)
	must(t, cmd.Wait())
}
