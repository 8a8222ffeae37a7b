//go:build unix

package rig

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Batch is the commands of one pipeline.
type Batch []redis.Cmder

// Words returns the commands' names and their arguments that are strings.
func (b Batch) Words() []string {
	var words []string
	for _, cmd := range b {
		for _, arg := range cmd.Args() {
			if word, ok := arg.(string); ok {
				words = append(words, word)
			}
		}
	}
	return words
}

// Intercept is a [redis.Hook] that lets a test see, delay, split or fail the batches of a client.
type Intercept func(batch Batch, send func(Batch) error) error

// DialHook changes nothing.
func (Intercept) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook changes nothing.
func (Intercept) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

// ProcessPipelineHook gives each batch to f.
func (f Intercept) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return f(cmds, func(batch Batch) error { return next(ctx, batch) })
	}
}
