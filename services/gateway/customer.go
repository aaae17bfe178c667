package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/watertight-shop/watertight/internal/api"
	"github.com/watertight-shop/watertight/internal/rules"
)

// guest returns a token for a new customer.
func (s *service) guest(ctx context.Context, v visitor) (token string, _ error) {
	_, pass, err := s.admit(ctx, request{visitor: v, operation: rules.OpGuest})
	if err != nil {
		return "", err
	}
	defer pass.leave()
	return s.tokens.issue(api.Customer{ID: "guest-" + strings.ToLower(rand.Text())})
}

var errPhone = api.Errorf(api.Invalid, "phone must be a number of %d to %d digits, such as +1 555 010 0199", api.MinPhone, api.MaxPhone)

// sendCode texts a sign-in code.
func (s *service) sendCode(ctx context.Context, v visitor, phone string) error {
	phone, ok := rules.CanonicalPhone(phone)
	if !ok {
		return errPhone
	}
	ctx, pass, err := s.admit(ctx, request{visitor: v, operation: rules.OpSignInCode, phone: phone})
	if err != nil {
		return err
	}
	defer pass.leave()
	_, err = s.call.sendCode(ctx, api.CodeRequest{Phone: phone})
	return err
}

// signIn trades a code for a token.
func (s *service) signIn(ctx context.Context, v visitor, phone, code string) (token string, _ error) {
	phone, ok := rules.CanonicalPhone(phone)
	if !ok {
		return "", errPhone
	}
	ctx, pass, err := s.admit(ctx, request{visitor: v, operation: rules.OpSignIn, phone: phone})
	if err != nil {
		return "", err
	}
	defer pass.leave()
	if _, err := s.call.verifyCode(ctx, api.CodeGuess{Phone: phone, Code: strings.TrimSpace(code)}); err != nil {
		return "", err
	}
	return s.tokens.issue(s.tokens.customerAt(phone))
}

// tokens are signed and not stored, so any gateway can check one without a call.
type tokens struct{ key []byte }

type claims struct {
	jwt.RegisteredClaims
	Phone string `json:"phone,omitempty"`
}

var tokenParser = jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired())

func (t tokens) issue(c api.Customer) (string, error) {
	registered := jwt.RegisteredClaims{Subject: c.ID, ExpiresAt: jwt.NewNumericDate(time.Now().Add(tokenLife))}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims{registered, c.Phone}).SignedString(t.key)
}

func (t tokens) verify(token string) (api.Customer, error) {
	var c claims
	if _, err := tokenParser.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return t.key, nil }); err != nil {
		return api.Customer{}, api.Errorf(api.Unauthorized, "the customer token is not valid, or has expired")
	}
	return api.Customer{ID: c.Subject, Phone: c.Phone}, nil
}

// customerAt returns the customer who owns a phone. The id is keyed, so it does not give the number away.
func (t tokens) customerAt(phone string) api.Customer {
	mac := hmac.New(sha256.New, t.key)
	mac.Write([]byte("customer at " + phone))
	return api.Customer{ID: "member-" + hex.EncodeToString(mac.Sum(nil)[:16]), Phone: phone}
}
