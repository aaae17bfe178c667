// Package bulkhead limits how much work of one kind runs at once, so that when it
// slows down it fills its own compartment and nothing else.
//
//	To                                          Use
//	bound calls that obey their context         Semaphore
//	bound work the caller may walk away from    Pool
//	slow a producer to its consumer's pace      Pool, with CallerRuns
//	keep order within a key                     Keyed
//	choose the size                             ForCores, ForRate
//
// A compartment is whatever shares one value: make one per endpoint, one per
// dependency, or one for several. Every queue has a length, work beyond it is
// refused at once with [ErrFull], and all types are safe for concurrent use.
package bulkhead

import "errors"

var (
	// ErrFull means that there was no room, and the work was not started.
	ErrFull = errors.New("bulkhead is full")
	// ErrClosed means that the pool was closed, and the work was not started.
	ErrClosed = errors.New("pool is closed")
)
