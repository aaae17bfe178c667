package api

// CodeRequest asks for a sign-in code by SMS.
type CodeRequest struct {
	// Phone is digits only.
	Phone string `json:"phone"`
}

// CodeGuess offers a sign-in code.
type CodeGuess struct {
	Phone string `json:"phone"`
	Code  string `json:"code"`
}

// Campaign sends one text to many simulated phones through the bulk queue.
type Campaign struct {
	// ID makes a repeated request harmless.
	ID         string `json:"id"`
	Text       string `json:"text"`
	Recipients int    `json:"recipients"`
}

// The notification service's endpoints.
var (
	SendCode = Endpoint[CodeRequest, None]{Service: Notification, Name: "send-code"}
	// VerifyCode spends the code or one guess. A wrong, used or expired code is Unauthorized.
	VerifyCode    = Endpoint[CodeGuess, None]{Service: Notification, Name: "verify-code"}
	StartCampaign = idempotent[Campaign, None](Notification, "start-campaign")
)
