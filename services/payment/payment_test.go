package payment

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host/hosttest"
	"github.com/watertight-shop/watertight/internal/testkit"
)

func TestEachKindOfChannelSettlesAndItsOutcomeReachesTheCaller(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		r.replica("")
		for channel, want := range map[api.Channel]api.PaymentState{
			api.DefaultChannel: api.PaymentPaid, api.PolledChannel: api.PaymentPaid, api.DecliningChannel: api.PaymentDeclined,
		} {
			req := request(string(channel), channel)
			if state := insist(r, r.pay, req).State; state == api.PaymentPending {
				r.awaitAnnouncement(req, want)
			} else if _, announced := r.announced.Load(api.PaymentRecord{PaymentRequest: req, State: want}); announced || state != want {
				t.Errorf("%s replied %s, want %s and no event", channel, state, want)
			}
			equal(t, "a resend", insist(r, r.pay, req).State, want)
		}
		equal(t, "cancelling a declined payment", insist(r, r.cancel, request("c60", "c60")).State, api.PaymentDeclined)

		_, err := r.pay(t.Context(), request("c01", "c02"))
		equal(t, "a second channel for one order is a conflict", api.Is(err, api.Conflict), true)
		_, err = r.pay(t.Context(), request("a\x00", "c01"))
		equal(t, "NUL is invalid", api.Is(err, api.Invalid), true)
		r.audit()
	})
}

func TestLostReplyIsSettledWithOneChargeAcrossARestart(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		first, req := r.replica(""), request("a", "c07")
		r.Fault("channel.c07", api.FaultLostReply)
		equal(t, "state", insist(r, r.pay, req).State, api.PaymentPending)
		testkit.Eventually(t, "the money is taken", func() bool { return len(r.ledger()["a"]) > 0 })
		equal(t, "state of a resend", insist(r, r.pay, req).State, api.PaymentPending)

		first.Stop()
		r.Clear("channel.c07")
		r.replica("")
		r.awaitAnnouncement(req, api.PaymentPaid)
		r.audit()
	})
}

func TestCancelThatOvertakesPayChargesNothing(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		r.replica("")
		equal(t, "cancel", insist(r, r.cancel, request("a", "c01")).State, api.PaymentVoided)
		equal(t, "pay", insist(r, r.pay, request("a", "c01")).State, api.PaymentVoided)
		r.audit()
	})
}

func TestExpiredPaymentIsVoidedOrRefundedOnce(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		payment, landed, unheard := r.replica(""), request("landed", "c01"), request("unheard", "c02")
		r.Fault("channel.c01", api.FaultLostReply)
		r.Fault("channel.c02", api.FaultDown)
		insist(r, r.pay, landed)
		insist(r, r.pay, unheard)
		testkit.Eventually(t, "the money is taken", func() bool { return len(r.ledger()["landed"]) > 0 })

		payment.set(t, "expires_at = 0")
		r.await(landed, api.PaymentCancelling)
		r.await(unheard, api.PaymentCancelling)
		r.Clear("channel.c01")
		r.Clear("channel.c02")
		r.awaitAnnouncement(landed, api.PaymentRefunded)
		r.awaitAnnouncement(unheard, api.PaymentVoided)
		r.audit()
	})
}

func TestPayingRacesCancellingAndExpiryOnTwoReplicas(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		payment := r.replica("")
		r.replica("")
		const orders = 60
		var calls sync.WaitGroup
		for i := range orders {
			req := request(i, []api.Channel{"c01", "c30", api.PolledChannel, "c53"}[i%4])
			calls.Go(func() { insist(r, r.pay, req) })
			calls.Go(func() {
				insist(r, r.pay, req)
				if i%3 == 0 {
					insist(r, r.cancel, req)
				}
			})
			if i%10 == 5 { // Every lease ends at once, so both replicas drive the same payments.
				payment.set(t, "due = 0, expires_at = 0")
				payment.poll(t.Context())
			}
		}
		calls.Wait()
		r.audit()
		equal(t, "payments", len(r.payments()), orders)
		for i, ledger := 0, r.ledger(); i < orders; i += 3 {
			if moved := ledger[request(i, "").Order]; len(moved)%2 != 0 {
				t.Errorf("cancelled order %d has %v in the ledger", i, moved)
			}
		}
	})
}

func TestDeadReplicasPaymentIsTakenOverWhenItsLeaseEnds(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		payment, req := r.replica(""), request("a", "c01")
		// This is all that a replica leaves behind if it dies before it calls the channel.
		_, err := payment.store.open(t.Context(), newPayment(t.Context(), req, api.PaymentPending), time.Second)
		equal(t, "error", err, nil)
		r.awaitAnnouncement(req, api.PaymentPaid)
		r.audit()
	})
}

func TestLongCallKeepsItsLease(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		payment := r.replica("")
		r.Fault("channel.c01", api.FaultHang)
		insist(r, r.pay, request("a", "c01"))
		first := payment.due(t)
		testkit.Eventually(t, "the lease is renewed", func() bool { return payment.due(t) > first })
		p, err := payment.store.get(t.Context(), "a")
		equal(t, "error", err, nil)
		equal(t, "turns that have ended", p.tries, 0)
	})
}

func TestStuckPaymentsDoNotHideNewerOnes(t *testing.T) {
	r := onSQLite(t)
	payment := r.replica("")
	r.Fault("channel.c42", api.FaultHang)
	var calls sync.WaitGroup
	for i := range pollBatch + 10 {
		calls.Go(func() {
			_, err := payment.store.open(t.Context(), newPayment(t.Context(), request(i, "c42"), api.PaymentPending), 0)
			equal(t, "error", err, nil)
		})
	}
	calls.Wait()

	insist(r, r.pay, request("new", api.PolledChannel))
	r.await(request("new", api.PolledChannel), api.PaymentPaid)
	r.await(request(0, "c42"), api.PaymentPending)
	r.Clear("channel.c42")
	r.audit()
	equal(t, "orders charged", len(r.ledger()), pollBatch+11)
}

func TestPaymentsThatNeverResolveHideNoneOnTheirOwnChannelAndExpire(t *testing.T) {
	t.Parallel()
	shop, newer := hosttest.New(t), request("new", "c42")
	answer := func(endpoint api.Endpoint[api.PaymentRequest, api.ChargeStatus], toNewer, toStuck api.ChargeStatus) {
		hosttest.Fake(shop, endpoint, func(_ context.Context, req api.PaymentRequest) (api.ChargeStatus, error) {
			if req == newer {
				return toNewer, nil
			}
			return toStuck, nil
		})
	}
	answer(api.Charge, api.ChargeProcessing, api.ChargeProcessing)
	answer(api.QueryCharge, api.ChargeApproved, api.ChargeProcessing) // so that only a poll can find it paid
	answer(api.VoidCharge, api.ChargeVoided, api.ChargeVoided)
	r := &rig{Shop: shop, t: t, pay: hosttest.Bind(shop, api.Pay), list: hosttest.Bind(shop, api.ListPayments)}
	payment := r.replica("")
	var calls sync.WaitGroup
	for i := range pollBatch + 10 {
		calls.Go(func() { insist(r, r.pay, request(i, "c42")) })
	}
	calls.Wait()

	insist(r, r.pay, newer)
	r.await(newer, api.PaymentPaid)
	r.await(request(0, "c42"), api.PaymentPending)
	payment.set(t, "due = 0, expires_at = 0")
	r.awaitAll()
	for _, p := range r.payments() {
		equal(t, string(p.Order)+" is voided", p.State == api.PaymentVoided, p.PaymentRequest != newer)
	}
}

func TestPaymentThatBothLanesConfirmIsSettledOnce(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		fast, slow, req := r.replica("fast"), r.replica("slow"), request("a", api.DefaultChannel)
		// Each holds the row as pending, as when a channel changes lanes and a lease runs out during a call.
		opened, err := fast.store.open(t.Context(), newPayment(t.Context(), req, api.PaymentPending), time.Hour)
		equal(t, "error", err, nil)
		var turns sync.WaitGroup
		for _, lane := range []replica{fast, slow} {
			turns.Go(func() {
				record, err := lane.turn(t.Context(), opened.payment, nil)
				equal(t, "error", err, nil)
				equal(t, "state", record.State, api.PaymentPaid)
			})
		}
		turns.Wait()
		equal(t, "times settled", testutil.ToFloat64(fast.settled[api.PaymentPaid])+testutil.ToFloat64(slow.settled[api.PaymentPaid]), 1)
		r.awaitAnnouncement(req, api.PaymentPaid)
		r.audit()
	})
}

func TestOutcomeGoesEitherInTheReplyOrInAnEvent(t *testing.T) {
	pending, paid := api.PaymentRecord{State: api.PaymentPending}, api.PaymentRecord{State: api.PaymentPaid}
	for _, c := range []struct {
		answer, write time.Duration
		inReply       bool
	}{
		{patience / 2, 0, true},
		{patience - time.Millisecond, patience, true},
		{patience + time.Millisecond, 0, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			caller, held := newCaller(), make(chan bool)
			go func() {
				time.Sleep(c.answer)
				ok := caller.hold()
				time.Sleep(c.write)
				caller.tell(paid, nil)
				held <- ok
			}()
			got, err := caller.await(t.Context(), pending)
			equal(t, "the reply is final", got.State.Final() && err == nil, c.inReply)
			equal(t, "the event is skipped", <-held, c.inReply)
		})
	}
}

func TestCallerIsToldIfTheOutcomeCouldNotBeSaved(t *testing.T) {
	caller, failure := newCaller(), errors.New("the disk is full")
	caller.hold()
	caller.tell(api.PaymentRecord{}, failure)
	_, err := caller.await(t.Context(), api.PaymentRecord{State: api.PaymentPending})
	equal(t, "error", err, failure)
}

func TestBackoffStaysInItsRangeAfterAnyNumberOfTries(t *testing.T) {
	for tries, most := range map[int]time.Duration{
		0: firstBackoff, 1: 2 * firstBackoff, 39: lastBackoff, 63: lastBackoff, 64: lastBackoff, math.MaxInt: lastBackoff,
	} {
		if d := backoff(tries); d > most || d < most*3/4 {
			t.Errorf("after %d tries the pause is %v, want a little under %v", tries, d, most)
		}
	}
}
