package main

import (
	"regexp"
	"testing"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/testkit"
)

const enter = "\r"

func TestInABrowser(t *testing.T) {
	tab := newBrowser(t).tab
	shop := startUp(t, "WATERTIGHT_PACKING=2s")
	for _, step := range []struct {
		name string
		run  func(browser, *runningShop)
	}{
		{"a customer signs in", signsIn},
		{"a double click buys once", buysOnce},
		{"markup stays text", typesMarkup},
		{"ads are broken from the console and recover", breaksAds},
		{"every stand-in and refusal is shown", seesTheShopDegraded},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(browser{t, tab}, shop) }) {
			break
		}
	}
}

func signsIn(b browser, shop *runningShop) {
	const phone = "15550100199"
	b.open(shop.Shop + "/sign-in")
	b.check("sign-in")
	b.typeIn("[name=phone]", "+1 555 010 0199"+enter)
	var inbox api.Inbox
	testkit.Eventually(b.t, "the code arrives", func() bool {
		inbox, _ = shop.operator.Inbox(b.t.Context(), phone)
		return len(inbox.Messages) > 0
	})
	b.typeIn("[name=code]", regexp.MustCompile(`\d{6}`).FindString(inbox.Messages[0].Text)+enter)
	b.await(`location.pathname == "/orders"`)
}

func buysOnce(b browser, shop *runningShop) {
	b.open(shop.Shop)
	b.check("home")
	b.typeIn("[name=q]", "kettle"+enter)
	b.await(`location.pathname == "/search"`)
	b.check("search")
	b.click(".grid a")
	b.click("#add")
	b.await(`$("#checkout") && $("#basket-count").textContent == "1"`)
	b.check("basket")
	b.click("#checkout")
	b.typeIn("[name=address]", markup)
	b.check("checkout")

	// The first click's request is sure to arrive, which that of a real double click is not.
	b.run(`void fetch("/checkout", {method: "POST", body: new URLSearchParams(new FormData($("#place").form)), keepalive: true})`)
	b.click("#place")
	b.await(`$("#progress")`)
	b.check("order")
	b.await(`$("#progress h1").textContent == "Shipped" && $("#progress .list li") && $("#address").textContent.startsWith("<img")`)
	b.check("tracking")

	b.open(shop.Shop + "/orders")
	b.check("orders")
	if audit := shop.settle(b.t); audit.Orders != 1 || len(shop.ledger(b.t)) != 1 {
		b.t.Errorf("%d orders, and this ledger: %v", audit.Orders, shop.ledger(b.t))
	}
}

func typesMarkup(b browser, shop *runningShop) {
	product := shop.Shop + "/products/10008"
	b.open(product)
	b.typeIn("[name=text]", markup)
	b.click("#review")
	b.await(`location.hash == "#reviews"`)
	b.reloadUntil(product, `$("#reviews li p").textContent.startsWith("<img") && !$(".notice")`)
	b.check("product")

	b.typeIn("[name=q]", markup+enter)
	b.await(`$("h1").textContent.includes("<img")`)
	b.check("search-markup")
}

func breaksAds(b browser, shop *runningShop) {
	product := shop.Shop + "/products/10020"
	b.open(shop.Console)
	b.await(`$("[name=start][value=ads]").matches(":disabled")`)
	b.open(signInLink(shop.Run))
	b.click("[name=start][value=ads]")
	b.await(`$("[name=stop][value=ads]")`)
	b.reloadUntil(product, `$("#ads .notice") && $("#ads li") && $("#add")`)

	b.open(shop.Console)
	b.run(`void $("[name=stop][value=ads]")?.click()`) // On a very slow machine it has healed by itself.
	b.await(`$("[name=start][value=ads]")`)
	b.reloadUntil(product, `!$("#ads .notice") && $("#ads li")`)

	for _, page := range []string{"", "calls", "faults", "rules", "orders", "phone"} {
		b.open(shop.Console + "/" + page)
		b.check("console-" + page)
	}
}

func seesTheShopDegraded(b browser, shop *runningShop) {
	ctx, product := b.t.Context(), shop.Shop+"/products/10008"
	for _, target := range []string{"ads", "recommendation", "inventory", "search", "catalog"} {
		_, err := shop.operator.SetFault(ctx, target, api.FaultRequest{Kind: api.FaultDown, For: api.Duration(time.Hour)})
		must(b.t, err)
	}
	b.reloadUntil(product, `document.querySelectorAll(".notice").length == 4`)
	b.check("product-degraded")
	b.reloadUntil(shop.Shop+"/search?q=anchor", `$(".notice").textContent.includes("bestsellers")`)
	b.check("search-degraded")

	_, err := shop.operator.ApplyRules(ctx, []byte("limits: [{name: few, operation: product, algorithm: token-bucket, rate: 1/m}]"), 0)
	must(b.t, err)
	b.reloadUntil(product, `$("[data-seconds]").dataset.seconds > 1`)
	b.check("refused")
}
