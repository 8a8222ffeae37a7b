package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

var (
	errStale = errors.New("a later holder has used the account")
	errFunds = errors.New("not enough money")
)

// bank stands for a table of accounts. Each method is one transaction. examples/postgres runs the same SQL for real.
type bank struct {
	mu   sync.Mutex
	rows map[string]row
}

type row struct {
	balance int
	fence   int64 // the highest that the row has seen
}

// read stamps the rows too, or an earlier holder could still write between this holder's read and its write.
//
//	UPDATE accounts SET fence = $2 WHERE id = $1 AND fence <= $2 RETURNING balance
func (b *bank) read(fence int64, ids ...string) (map[string]int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	balances := map[string]int{}
	for _, id := range ids {
		if b.rows[id].fence > fence {
			return nil, errStale
		}
		balances[id] = b.rows[id].balance
	}
	b.store(fence, balances)
	return balances, nil
}

// write changes all of the rows or none. It refuses if anybody has read one since this holder did.
//
//	UPDATE accounts SET balance = $3 WHERE id = $1 AND fence = $2
func (b *bank) write(fence int64, balances map[string]int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id := range balances {
		if b.rows[id].fence != fence {
			return errStale
		}
	}
	b.store(fence, balances)
	return nil
}

func (b *bank) store(fence int64, balances map[string]int) {
	for id, balance := range balances {
		b.rows[id] = row{balance, fence}
	}
}

func (b *bank) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var text strings.Builder
	total := 0
	for _, id := range slices.Sorted(maps.Keys(b.rows)) {
		fmt.Fprintf(&text, "%s has %d, ", id, b.rows[id].balance)
		total += b.rows[id].balance
	}
	return fmt.Sprintf("%stotal %d", &text, total)
}
