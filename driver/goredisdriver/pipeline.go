package goredisdriver

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/driver/internal/detach"
)

var errUnanswered = errors.New("a hook of the Redis client dropped a command")

func newCommands(ctx context.Context, commands []driver.Command) []*redis.Cmd {
	cmds := make([]*redis.Cmd, len(commands))
	for i, command := range commands {
		args := make([]any, len(command))
		for j, arg := range command {
			args[j] = arg
		}
		cmds[i] = redis.NewCmd(ctx, args...)
	}
	return cmds
}

// commandCache builds commands without allocating, for pipelines that no hook sees.
type commandCache struct {
	cmds  []*redis.Cmd
	args  []any
	texts []string // what args point to: a pointer fits in an interface as it is, and a string does not
	names map[string]any
}

// fill returns commands that are valid until the next call.
func (c *commandCache) fill(ctx context.Context, commands []driver.Command) []*redis.Cmd {
	c.texts = c.texts[:0]
	for _, command := range commands {
		c.texts = append(c.texts, command...)
	}
	c.args = c.args[:0]
	for i := range c.texts {
		c.args = append(c.args, &c.texts[i])
	}
	for len(c.cmds) < len(commands) {
		c.cmds = append(c.cmds, new(redis.Cmd))
	}
	rest := c.args
	for i, command := range commands {
		args := rest[:len(command):len(command)]
		rest = rest[len(command):]
		args[0] = c.name(command[0])
		*c.cmds[i] = *redis.NewCmd(ctx, args...)
	}
	return c.cmds[:len(commands)]
}

// name returns a command's name as a string in an interface, which is the only form that go-redis reads cheaply.
func (c *commandCache) name(text string) any {
	name, ok := c.names[text]
	if !ok {
		if c.names == nil {
			c.names = map[string]any{}
		}
		name = text
		c.names[text] = name
	}
	return name
}

func exec(ctx context.Context, pipeline redis.Pipeliner, cmds []*redis.Cmd) error {
	for _, cmd := range cmds {
		_ = pipeline.Process(ctx, cmd) // only queues it
	}
	_, err := pipeline.Exec(ctx)
	return err
}

// execDetached runs a pipeline, and returns as soon as ctx ends.
func execDetached(ctx context.Context, pipeline redis.Pipeliner, cmds []*redis.Cmd, replies []driver.Reply) error {
	_, err := detach.Call(ctx, func() (struct{}, error) { return struct{}{}, exec(ctx, pipeline, cmds) }, nil)
	if ctx.Err() != nil {
		return ctx.Err() // the commands may still be in use
	}
	return readReplies(cmds, err, replies)
}

// readReplies converts the results of a pipeline that returned execErr.
func readReplies(cmds []*redis.Cmd, execErr error, replies []driver.Reply) error {
	if execErr != nil && !refusal(execErr) {
		return execErr
	}
	for i, cmd := range cmds {
		value, err := cmd.Result()
		switch {
		case err == nil && value == nil && execErr != nil && !errors.Is(execErr, redis.Nil):
			return execErr
		case err == nil && value == nil: // a server's nil comes as an error
			return errUnanswered
		case err == nil:
			replies[i] = toReply(value)
		case refusal(err):
			replies[i] = toReply(err)
		default:
			return err
		}
	}
	return nil
}

func toReply(value any) driver.Reply {
	switch v := value.(type) {
	case nil:
		return driver.Reply{}
	case string:
		return driver.Reply{Kind: driver.String, Text: v}
	case int64:
		return driver.Reply{Kind: driver.Integer, Int: v}
	case bool:
		if v {
			return driver.Reply{Kind: driver.Integer, Int: 1}
		}
		return driver.Reply{Kind: driver.Integer}
	case float64:
		return driver.Reply{Kind: driver.String, Text: strconv.FormatFloat(v, 'f', -1, 64)}
	case []any:
		items := make([]driver.Reply, len(v))
		for i, item := range v {
			items[i] = toReply(item)
		}
		return driver.Reply{Kind: driver.Array, Items: items}
	case map[any]any:
		items := make([]driver.Reply, 0, 2*len(v))
		for key, item := range v {
			items = append(items, toReply(key), toReply(item))
		}
		return driver.Reply{Kind: driver.Array, Items: items}
	case error:
		if errors.Is(v, redis.Nil) {
			return driver.Reply{}
		}
		return driver.Reply{Kind: driver.Failure, Text: v.Error()}
	default:
		return driver.Reply{Kind: driver.String, Text: fmt.Sprint(v)}
	}
}

// refusal reports whether err is a server's answer.
func refusal(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// translate turns the errors of go-redis into those of package driver.
func translate(err error) error {
	if errors.Is(err, redis.ErrClosed) {
		return closedError{err}
	}
	if answer, ok := errors.AsType[redis.Error](err); ok {
		return driver.ServerError(answer.Error())
	}
	return err
}

// closedError matches both the driver's ErrClosed and that of go-redis.
type closedError struct{ error }

func (e closedError) Unwrap() []error { return []error{driver.ErrClosed, e.error} }
