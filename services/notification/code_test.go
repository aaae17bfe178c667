package notification

import (
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/host/hosttest"
)

var longNumber = regexp.MustCompile(`\d{3,}`)

// newCode asks for a code and reads it off the phone.
func (r *rig) newCode(phone string) string {
	r.t.Helper()
	before := len(r.received(phone))
	hosttest.MustCall(r.Shop, api.SendCode, api.CodeRequest{Phone: phone})
	text := r.await(phone, before+1)[before].Text
	numbers := longNumber.FindAllString(text, -1)
	if len(numbers) != 1 || len(numbers[0]) != 6 {
		r.t.Fatalf("%q should have one long number, of six digits", text)
	}
	return numbers[0]
}

func (r *rig) signsIn(phone, code string) bool {
	r.t.Helper()
	_, err := hosttest.Call(r.Shop, api.VerifyCode, api.CodeGuess{Phone: phone, Code: code})
	if err != nil && !api.Is(err, api.Unauthorized) {
		r.t.Error(err)
	}
	return err == nil
}

func (r *rig) miss(phone string, times int) {
	r.t.Helper()
	for range times {
		if r.signsIn(phone, "wrong\x00") {
			r.t.Fatal("a wrong code was accepted")
		}
	}
}

func (r *rig) age(d time.Duration) {
	r.exec(`UPDATE codes SET expires = expires - $1, window_end = window_end - $1`, d.Milliseconds())
}

func TestACodeWorksOnceForItsOwnPhoneUntilItIsReplacedOrExpires(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		old, code := r.newCode(phone), r.newCode(phone)
		if r.signsIn("15550199", code) || old != code && r.signsIn(phone, old) {
			t.Error("another phone's code, or a replaced one, was accepted")
		}
		if n := r.exec(`DELETE FROM codes WHERE code = $1 OR phone = $2`, []byte(code), []byte(phone)); n != 0 {
			t.Error("the code or the phone is stored as it is")
		}

		r.Start(Service)
		var wins atomic.Int64
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if r.signsIn(phone, code) {
					wins.Add(1)
				}
			})
		}
		wg.Wait()
		if wins.Load() != 1 {
			t.Errorf("the code worked %d times across two replicas", wins.Load())
		}

		code = r.newCode(phone)
		r.age(codeLife)
		if r.signsIn(phone, code) {
			t.Error("an expired code was accepted")
		}
	})
}

func TestGuessesAreFewAndNewCodesDoNotRenewThemWithoutEnd(t *testing.T) {
	onBothDatabases(t, func(t *testing.T, r *rig) {
		code := r.newCode(phone)
		r.miss(phone, guessesPerCode-1)
		if !r.signsIn(phone, code) {
			t.Fatal("the last guess was refused")
		}
		for range missesPerWindow / guessesPerCode {
			code = r.newCode(phone)
			r.miss(phone, guessesPerCode)
			if r.signsIn(phone, code) {
				t.Fatal("a code outlived its guesses")
			}
		}

		r.age(missWindow / 2)
		r.store().prune(t.Context())
		if _, err := hosttest.Call(r.Shop, api.SendCode, api.CodeRequest{Phone: phone}); !api.Is(err, api.Busy) {
			t.Fatalf("after %d misses, asking for a code got %v", missesPerWindow, err)
		}
		r.age(missWindow / 2)
		if !r.signsIn(phone, r.newCode(phone)) {
			t.Error("the phone is still locked after the window")
		}

		r.newCode(phone)
		r.age(missWindow + codeLife + time.Second)
		r.store().prune(t.Context())
		if n := r.exec(`DELETE FROM codes`); n != 0 {
			t.Error("an old code was not pruned")
		}
	})
}
