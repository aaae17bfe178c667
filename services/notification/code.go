package notification

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"math/big"
	"time"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/bus"
)

// sendCode publishes directly. An outbox would put the code in the database, and deliver it when it is no longer wanted.
func (s *service) sendCode(ctx context.Context, r api.CodeRequest) (api.None, error) {
	if !s.newCodes.Take("", 1).OK {
		return api.None{}, api.Errorf(api.Busy, "too many sign-in codes are being sent")
	}
	n, err := rand.Int(rand.Reader, big.NewInt(1_000_000))
	if err != nil {
		return api.None{}, err
	}
	code, expires := fmt.Sprintf("%06d", n), time.Now().Add(codeLife)

	locked, err := s.store.replaceCode(ctx, s.hash(r.Phone, ""), s.hash(r.Phone, code), expires)
	if err != nil {
		return api.None{}, err
	}
	if locked > 0 {
		refusal := api.Errorf(api.Busy, "there have been too many wrong codes for this phone; try again later")
		refusal.RetryAfter = locked
		return api.None{}, refusal
	}
	text := fmt.Sprintf("Your Watertight sign-in code is %s. It works once, within %.0f minutes.", code, codeLife.Minutes())
	return api.None{}, bus.Publish(ctx, s.env.Bus, s.route(codes, r.Phone), "code-"+rand.Text(), message{Phone: r.Phone, Text: text, Expires: expires})
}

func (s *service) verifyCode(ctx context.Context, g api.CodeGuess) (api.None, error) {
	right, err := s.store.guess(ctx, s.hash(g.Phone, ""), s.hash(g.Phone, g.Code))
	if err == nil && !right {
		err = api.Errorf(api.Unauthorized, "the code is wrong, used or expired")
	}
	return api.None{}, err
}

// hash is keyed, because whoever read the table could otherwise try every code in a second.
func (s *service) hash(phone, code string) []byte {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write([]byte("sign-in:" + phone + ":" + code))
	return mac.Sum(nil)
}
