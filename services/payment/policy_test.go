package payment

import (
	"testing"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host/hosttest"
	"github.com/watertight-shop/watertight/internal/testkit"
	"github.com/watertight-shop/watertight/pkg/lanes"
)

func awaitLane(t *testing.T, channel api.Channel, lane lanes.Lane, replicas ...replica) {
	t.Helper()
	for _, r := range replicas {
		testkit.Eventually(t, string(channel)+" is in the "+string(lane)+" lane", func() bool { return r.channels.laneOf(channel) == lane })
	}
}

func TestSlowChannelMovesOnEveryReplicaStaysAcrossARestartAndComesBack(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		first, orders := r.replica(""), 0
		pay := func() {
			orders++
			insist(r, r.pay, request(orders, "c07"))
		}
		r.Fault("channel.c07", api.FaultHang)
		testkit.Eventually(t, "the channel is marked slow", func() bool {
			pay()
			return first.Figure("slow_channels") > 0
		})
		second := r.replica("")
		awaitLane(t, "c07", lanes.Slow, second)
		first.Stop()
		third := r.replica("")
		awaitLane(t, "c07", lanes.Slow, third)

		r.Clear("channel.c07")
		testkit.Eventually(t, "the channel is marked fast", func() bool {
			pay()
			return second.channels.laneOf("c07") == lanes.Fast || third.channels.laneOf("c07") == lanes.Fast
		})
		awaitLane(t, "c07", lanes.Fast, second, third)
		r.audit()
		equal(t, "orders charged", len(r.ledger()), orders)
	})
}

func TestReplicaWorksOnlyItsOwnLane(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		fast := r.replica("fast")
		r.SetRules("lanes: {c07: slow}")
		equal(t, "c07", hosttest.MustCall(r.Shop, api.ListLanes, api.None{})[6], api.ChannelLane{Channel: "c07", Lane: "slow", Pinned: true})

		insist(r, r.pay, request("slow", "c07"))
		insist(r, r.pay, request("polled", api.PolledChannel))
		r.await(request("polled", api.PolledChannel), api.PaymentPaid) // so it has polled since
		equal(t, "the fast replica's calls to c07", fast.attempts("c07"), 0)

		r.replica("slow")
		r.awaitAnnouncement(request("slow", "c07"), api.PaymentPaid)
		equal(t, "the fast replica's calls to c07", fast.attempts("c07"), 0)
		r.audit()
	})
}

// flood offers payments to c07 one by one, and counts those taken.
func (r *rig) flood(payment replica, from, to int) (taken int) {
	for i := from; i < to; i++ {
		_, err := payment.pay(r.t.Context(), request(i, "c07"))
		if err == nil {
			taken++
		} else if !api.Is(err, api.Busy) {
			r.t.Fatal(err)
		}
	}
	return taken
}

func TestFullLaneSaysBusyToNewPaymentsOfThatChannelOnly(t *testing.T) {
	r := onSQLite(t)
	payment := r.replica("")
	r.SetRules("lanes: {c07: slow}")
	r.Fault("channel.c07", api.FaultHang)
	share := (lanePolicy.Slow.Workers + lanePolicy.Slow.Queue) / 2

	offered := 0
	testkit.Eventually(t, "a payment is refused", func() bool {
		offered += 40
		return r.flood(payment, offered-40, offered) < 40
	})
	if taken := len(r.payments()); taken < share || taken >= offered {
		t.Errorf("%d of %d payments were written, and the channel's share of its lane is %d", taken, offered, share)
	}
	equal(t, "a resend", insist(r, r.pay, request(0, "c07")).State, api.PaymentPending)
	equal(t, "a cancellation", insist(r, r.cancel, request(1, "c07")).State, api.PaymentCancelling)
	insist(r, r.pay, request("other", "c08"))
	r.await(request("other", "c08"), api.PaymentPaid)

	r.Fault("payment.pool", api.FaultOff)
	equal(t, "payments taken without the bound", r.flood(payment, offered, offered+10), 10)
	r.Clear("channel.c07")
	r.audit()
}

func TestPaymentsForAnotherReplicasLaneAreBounded(t *testing.T) {
	r := onSQLite(t)
	equal(t, "payments taken", r.flood(r.replica("slow"), 0, maxHandedOver+5), maxHandedOver)
}

func TestOpenBreakerRefusesNewPaymentsAndKeepsTheOldOnes(t *testing.T) {
	r := onSQLite(t)
	payment := r.replica("")
	r.Fault("channel.c07", api.FaultDown)
	orders := 0
	testkit.Eventually(t, "a payment is refused", func() bool {
		orders++
		return r.flood(payment, orders, orders+1) == 0
	})
	insist(r, r.cancel, request(1, "c07"))

	r.Clear("channel.c07")
	r.audit()
	equal(t, "charges less refunds of the cancelled one", len(r.ledger()["1"])%2, 0)
	r.await(request(2, "c07"), api.PaymentPaid)
}

func TestWithoutLanesEveryChannelSharesOnePool(t *testing.T) {
	r := onSQLite(t)
	payment := r.replica("")
	r.SetRules("lanes: {c07: slow}")
	r.Fault("payment.lanes", api.FaultOff)
	equal(t, "slow channels", payment.Figure("slow_channels"), 0)
	equal(t, "workers", payment.channels.lanes.Stats().Fast.Workers, lanePolicy.Fast.Workers+lanePolicy.Slow.Workers)
	r.Clear("payment.lanes")
	equal(t, "slow channels afterwards", payment.Figure("slow_channels"), 1)
}
