package gateway

import (
	"net/http"
	"time"
)

const customerCookie = "customer"

// customerOf returns the visitor, as the customer that its cookie names, if it names one.
func (s *service) customerOf(r *http.Request) visitor {
	v := visitorOf(r)
	if cookie, err := r.Cookie(customerCookie); err == nil {
		v.customer, _ = s.tokens.verify(cookie.Value) // An expired token is as good as none.
	}
	return v
}

// customerOrGuest makes a guest of a visitor who is no customer yet.
func (s *service) customerOrGuest(w http.ResponseWriter, r *http.Request) (visitor, error) {
	v := s.customerOf(r)
	if v.customer.ID != "" {
		return v, nil
	}
	token, err := s.guest(r.Context(), v)
	if err != nil {
		return v, err
	}
	setCookie(w, customerCookie, token)
	v.customer, err = s.tokens.verify(token)
	return v, err
}

// setCookie removes the cookie if value is empty. The page's script may read the basket, and nothing else.
func setCookie(w http.ResponseWriter, name, value string) {
	cookie := &http.Cookie{Name: name, Value: value, Path: "/", MaxAge: -1, HttpOnly: name != basketCookie, SameSite: http.SameSiteLaxMode}
	if value != "" {
		cookie.MaxAge = int(tokenLife / time.Second)
	}
	http.SetCookie(w, cookie)
}

type signInView struct {
	// SignedIn is the phone of a customer who already is.
	SignedIn string
	Phone    string
	CodeSent bool
	Trouble  *trouble
}

func (s *service) signInPage(w http.ResponseWriter, r *http.Request) error {
	return showPrivate(w, http.StatusOK, "sign-in", signInView{SignedIn: s.customerOf(r).customer.Phone})
}

func (s *service) codeForm(w http.ResponseWriter, r *http.Request) error {
	view := signInView{Phone: r.PostFormValue("phone"), CodeSent: true}
	if err := s.sendCode(r.Context(), visitorOf(r), view.Phone); err != nil {
		view.CodeSent, view.Trouble = false, s.explain(w, r, err)
	}
	return showPrivate(w, view.Trouble.status(), "sign-in", view)
}

func (s *service) signInForm(w http.ResponseWriter, r *http.Request) error {
	view := signInView{Phone: r.PostFormValue("phone"), CodeSent: true}
	token, err := s.signIn(r.Context(), visitorOf(r), view.Phone, r.PostFormValue("code"))
	if err != nil {
		view.Trouble = s.explain(w, r, err)
		return showPrivate(w, view.Trouble.status(), "sign-in", view)
	}
	setCookie(w, customerCookie, token)
	return seeOther(w, r, "/orders")
}

func (s *service) signOutForm(w http.ResponseWriter, r *http.Request) error {
	setCookie(w, customerCookie, "")
	return seeOther(w, r, "/")
}
