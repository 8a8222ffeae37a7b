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

// bank stands for a table of accounts. Each method is one transaction.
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
//	UPDATE accounts SET fence = $1 WHERE id = $2 AND fence <= $1 RETURNING balance
func (b *bank) read(fence int64, ids ...string) (map[string]int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	balances := map[string]int{}
	for _, id := range ids {
		balances[id] = b.rows[id].balance
	}
	return balances, b.store(fence, balances)
}

// write changes all of the rows or none.
//
//	UPDATE accounts SET balance = $1, fence = $2 WHERE id = $3 AND fence <= $2
func (b *bank) write(fence int64, balances map[string]int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.store(fence, balances)
}

func (b *bank) store(fence int64, balances map[string]int) error {
	for id := range balances {
		if b.rows[id].fence > fence {
			return errStale
		}
	}
	for id, balance := range balances {
		b.rows[id] = row{balance, fence}
	}
	return nil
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
