package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/quorlock/quorlock"
)

// work has three writers and two readers, with short and long TTLs, take name again and again. Inside, each takes the
// same kind of lock on the file at path without waiting, so the kernel notices a second holder in any process.
func (p peer) work(name, path string) error {
	callers := []struct {
		words []string
		enter func(*os.File, *quorlock.Lease) error
	}{
		{nil, write}, {nil, write}, {[]string{"ttl=1m"}, write}, {[]string{"read"}, read}, {[]string{"read", "ttl=1m"}, read},
	}
	results := make(chan error)
	for _, caller := range callers {
		go func() { results <- repeat(p.mutex(name, caller.words), path, caller.enter) }()
	}
	var err error
	for range callers {
		err = errors.Join(err, <-results)
	}
	return err
}

func repeat(m quorlock.Mutex, path string, enter func(*os.File, *quorlock.Lease) error) error {
	for range 40 {
		err := quorlock.Do(ctx, m, func(ctx context.Context) error {
			file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
			if err != nil {
				return err
			}
			defer file.Close()
			defer time.Sleep(200 * time.Microsecond)
			return enter(file, quorlock.LeaseFrom(ctx, m.Name()))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func read(file *os.File, _ *quorlock.Lease) error { return claim(file, syscall.LOCK_SH) }

// write also checks that its fence is above the last writer's.
func write(file *os.File, lease *quorlock.Lease) error {
	if err := claim(file, syscall.LOCK_EX); err != nil {
		return err
	}
	fence, err := lease.Fence(ctx)
	if err != nil {
		return err
	}
	var last int64
	_, _ = fmt.Fscan(file, &last) // the first writer finds none
	if fence <= last {
		return fmt.Errorf("fence %d follows %d", fence, last)
	}
	_, err = file.WriteAt(fmt.Append(nil, fence), 0)
	return err
}

func claim(file *os.File, how int) error {
	if err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("two holders: %w", err)
	}
	return nil
}
