package main

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/testkit"
)

func TestAmongStrangers(t *testing.T) {
	shop := startUp(t, "WATERTIGHT_LOG_LEVEL=debug")
	const form = "Content-Type: application/x-www-form-urlencoded\r\n"
	dawdlers := map[string]net.Conn{}
	for name, sent := range map[string]string{
		"nothing":       "",
		"half a header": "GET / HTTP/1.1\r\nHost: sh",
		"half a body":   "POST /api/v1/sign-in HTTP/1.1\r\nHost: shop\r\nContent-Length: 100\r\n\r\n{",
		"half a form":   "POST /basket HTTP/1.1\r\nHost: shop\r\n" + form + "Content-Length: 100\r\n\r\np",
	} {
		dawdlers[name] = dial(t, shop.Shop, sent)
	}

	t.Run("a huge body is refused before it has been sent", func(t *testing.T) {
		for url, head := range map[string]string{
			shop.Shop:    "POST /api/v1/sign-in HTTP/1.1\r\nContent-Type: application/json\r\n",
			shop.Console: "POST /sign-in HTTP/1.1\r\n" + form,
		} {
			conn := dial(t, url, head+"Host: shop\r\nContent-Length: 1000000000\r\n\r\n"+strings.Repeat("x", 40<<10))
			status := make([]byte, len("HTTP/1.1 413"))
			if _, err := io.ReadFull(conn, status); string(status) != "HTTP/1.1 413" {
				t.Errorf("%s said %q, %v", url, status, err)
			}
		}
	})
	t.Run("no secret, phone or code shows", func(t *testing.T) { nothingPrivateShows(t, shop) })
	t.Run("a client that dawdles loses its connection", func(t *testing.T) {
		for name, conn := range dawdlers {
			if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("the client that sent %s is still connected", name)
			}
		}
	})
}

func dial(t *testing.T, url, sent string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(url, "http://"))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(3*time.Minute)))
	_, err = io.WriteString(conn, sent)
	must(t, err)
	return conn
}

// nothingPrivateShows signs in and orders while things fail, and then reads all that is open to people without a token.
func nothingPrivateShows(t *testing.T, shop *runningShop) {
	const phone = "15550177123"
	var errorReplies strings.Builder
	post := func(path, body string) reply {
		r := send(t, "POST", shop.Shop+"/api/v1"+path, body)
		if r.status >= 400 {
			errorReplies.WriteString(r.body)
		}
		return r
	}
	insist(t, func() reply { return post("/sign-in/code", `{"phone":"+`+phone+`"}`) })
	var code string
	testkit.Eventually(t, "the code arrives", func() bool {
		if inbox, _ := shop.operator.Inbox(t.Context(), phone); len(inbox.Messages) > 0 {
			code = regexp.MustCompile(`\d{6}`).FindString(inbox.Messages[len(inbox.Messages)-1].Text)
		}
		return code != ""
	})
	guess := `{"phone":"+` + phone + `","code":"` + code + `"}`
	member := customer{api: shop.Shop + "/api/v1", token: decode[struct{ Token string }](t, post("/sign-in", guess)).Token}
	for _, target := range []string{"sms", "notification.db", "bus", "notification"} {
		_, err := shop.operator.SetFault(t.Context(), target, api.FaultRequest{Kind: api.FaultDown})
		must(t, err)
		member.buy(t, target, 10002)
		post("/sign-in/code", `{"phone":"+`+phone+`"}`)
		post("/sign-in/code", `{"phone":"+`+phone+`x"}`)
		post("/sign-in/code", `{"phone":`+phone+`}`)
		post("/sign-in", guess)
		must(t, shop.operator.ClearFault(t.Context(), target))
	}

	log := strings.Replace(shop.output.String(), "?token="+shop.Token, "", 1) // The banner's link signs in.
	shown := map[string]string{"the log": log, "an error": errorReplies.String(), "the overview": send(t, "GET", shop.Console, "").body}
	for _, p := range shop.Services {
		shown["a metric of "+string(p.Name)] = send(t, "GET", p.URL+"/metrics", "").body
	}
	private := map[string]string{"the phone": phone, "the customer's token": member.token, "the code": " " + code + " "}
	files, _ := filepath.Glob(filepath.Join(shop.data, "secrets", "*"))
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		private["the secret "+filepath.Base(file)] = strings.TrimSpace(string(text))
	}
	if len(files) == 0 || !strings.Contains(log, "level=DEBUG") {
		t.Fatalf("there is nothing to check: %d secrets, and the log %q", len(files), log)
	}
	for place, text := range shown {
		for name, value := range private {
			if strings.Contains(text, value) {
				t.Errorf("%s shows %s", place, name)
			}
		}
	}
}
