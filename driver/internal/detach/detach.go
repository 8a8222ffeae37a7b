// Package detach puts a bound on calls into a Redis client, or into the user's code, that ignore their context.
package detach

import "context"

// Call runs f in a goroutine, and returns its result or, if ctx ends first, the context's error. A result that comes too
// late goes to discard, which may be nil.
func Call[T any](ctx context.Context, f func() (T, error), discard func(T)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	type result struct {
		value T
		err   error
	}
	done := make(chan result)
	go func() {
		value, err := f()
		select {
		case done <- result{value, err}:
		case <-ctx.Done():
			if err == nil && discard != nil {
				discard(value)
			}
		}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
