// Package guard protects calls to something that can be slow or down: another
// service, a database, a cache. One [Policy] value says how, and [Do] makes the call.
//
// The protections always run in this order, outermost first:
//
//	Fallback   answers in the call's place, within a bound of its own
//	Deadline   limits the whole call, waits and retries included
//	Retry      repeats a failed attempt, while the budget lasts
//	Hedge      races a slow attempt against a second copy
//	Bulkhead   limits the attempts in flight
//	Breaker    stops calling something that keeps failing
//	Timeout    limits one attempt
//
// Give Retry and Hedge only to calls that are safe to repeat. Time limits reach the call
// through its context, so it must obey that; put one that cannot in a [bulkhead.Pool].
//
// # What counts as a failure
//
// An error with a method GetStatus() int is judged by that HTTP status.
//
//	The attempt ended with              Breaker   Retried   Fallback
//	nil, a 4xx, or an [Answer]          success   no        no
//	429, [ErrOpen] or a full bulkhead   ignored   no        yes
//	the caller's context ending         ignored   no        no
//	a 5xx, a timeout, a panic, other    failure   yes       yes
//
// # Across services
//
// [Transport] sends the remaining deadline and the priority with each request, and
// [Middleware] restores them on the other side, where it drops work that has expired.
//
// # What is failsafe-go's
//
// The executor, retry, hedge and the breaker's windows and transitions are failsafe-go's.
// This package adds steps to that chain, and each one's comment names the gap it fills.
package guard
