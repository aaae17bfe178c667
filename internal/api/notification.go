package api

import (
	"cmp"
	"strings"
)

// The limits of a phone number and of a campaign.
const (
	MinPhone        = 5
	MaxPhone        = 15  // the longest international number
	MaxCampaignText = 160 // one SMS
	MaxRecipients   = 1_000_000
	maxCampaignID   = 64
)

// CodeRequest asks for a sign-in code by SMS.
type CodeRequest struct {
	// Phone is digits only.
	Phone string `json:"phone"`
}

// Validate checks the phone number.
func (r CodeRequest) Validate() error { return checkPhone(r.Phone) }

// CodeGuess offers a sign-in code.
type CodeGuess struct {
	Phone string `json:"phone"`
	Code  string `json:"code"`
}

// Validate checks the phone number. A code of any shape is merely wrong.
func (g CodeGuess) Validate() error { return checkPhone(g.Phone) }

func checkPhone(phone string) error {
	if len(phone) < MinPhone || len(phone) > MaxPhone || strings.Trim(phone, "0123456789") != "" {
		return Errorf(Invalid, "phone must be %d to %d digits", MinPhone, MaxPhone)
	}
	return nil
}

// Campaign sends one text through the bulk queue to many simulated phones, numbered from 19990000000.
type Campaign struct {
	// ID makes a repeated request harmless.
	ID         string `json:"id"`
	Text       string `json:"text"`
	Recipients int    `json:"recipients"`
}

// Validate bounds the campaign.
func (c Campaign) Validate() error {
	if c.Recipients < 1 || c.Recipients > MaxRecipients {
		return Errorf(Invalid, "recipients must be 1 to %d, not %d", MaxRecipients, c.Recipients)
	}
	return cmp.Or(checkLine("id", c.ID, maxCampaignID), checkLine("text", c.Text, MaxCampaignText))
}

// The notification service's endpoints.
var (
	// SendCode replaces the phone's code. It is Busy for a phone that has had too many wrong guesses.
	SendCode = Endpoint[CodeRequest, None]{Service: Notification, Name: "send-code"}
	// VerifyCode spends the code or one guess. A wrong, used or expired code is Unauthorized.
	VerifyCode = Endpoint[CodeGuess, None]{Service: Notification, Name: "verify-code"}
	// StartCampaign answers once the campaign is on disk. An id that names a different campaign is a Conflict.
	StartCampaign = idempotent[Campaign, None](Notification, "start-campaign")
)
