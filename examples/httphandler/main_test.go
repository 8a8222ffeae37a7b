package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock"
	"github.com/quorlock/quorlock/locktest"
)

func TestBusyIs409AndOutageIs503(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(&out))
	assert.Equal(t, `order 42, while it is being paid: 409 Conflict
order 43, meanwhile: 200 OK
order 44, with one node of three down: 200 OK
order 45, with two down: 503 Service Unavailable
`, out.String())
}

func TestOtherFailuresAreNeither409Nor503(t *testing.T) {
	cluster := locktest.NewCluster(t, 1)
	locker, err := cluster.Locker(quorlock.WithPrefix(prefix))
	require.NoError(t, err)
	status := func(order string, pay func() error) int {
		w := httptest.NewRecorder()
		handler := newHandler(locker, func(context.Context, string) error { return pay() })
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/orders/"+order+"/pay", nil))
		return w.Code
	}
	assert.Equal(t, http.StatusInternalServerError, status("1", func() error {
		assert.NoError(t, cluster.Lose("lock:shop:payment:1"))
		return nil
	}))
	assert.Equal(t, http.StatusInternalServerError, status("2", func() error { return quorlock.ErrLocked }))
	assert.Equal(t, http.StatusBadRequest, status(strings.Repeat("9", 20_000), nil))
}
