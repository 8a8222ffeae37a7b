//go:build unix

package drivertest

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/testkit/proxy"
	"github.com/quorlock/quorlock/internal/testkit/rig"
)

var checks = map[string]func(suite){
	"both protocols give the same replies":       sameReplies,
	"a refusal spoils no other reply":            refusals,
	"a large pipeline keeps its order":           largePipeline,
	"a dedicated connection is one connection":   dedicated,
	"a pipeline is sent once":                    sentOnce,
	"Do has no timeout":                          noTimeout,
	"Close interrupts Do":                        closeInterrupts,
	"Dial and Listen end with their context":     contextEnds,
	"the login and the database are kept":        login,
	"a refused port is a dial error":             refusedPort,
	"a closed client is ErrClosed":               closedClient,
	"Listen delivers, and never reconnects":      listens,
	"a forbidden channel is a ServerError":       forbiddenChannel,
	"a cluster's servers are reached one by one": clusterServers,
	"Dial follows Sentinel":                      followsSentinel,
}

func sameReplies(s suite) {
	server := rig.Start(s)
	for _, resp2 := range []bool{false, true} {
		server.Flush()
		target := at(server)
		target.RESP2 = resp2
		conn := Dial(s, s.open(target))
		assert.Equal(s, []driver.Reply{
			text("OK"), {}, text("v"), {}, integer(-2), array(text("v"), driver.Reply{}), array(),
			integer(1), array(text("f"), text("1")), integer(1), text("1767225600123"),
			array(integer(7), array(text("a")), driver.Reply{}, driver.Reply{Kind: driver.Failure, Text: "BAD thing"}),
		}, Do(s, conn,
			"set k v nx px 60000", "set k w nx", "get k", "get none", "pttl none", "mget k none", "keys none",
			"hset h f 1", "hgetall h", "zadd z 1767225600123 m", "zscore z m",
			`eval return{7,{'a'},false,{err='BAD\32thing'}} 0`))
		assert.True(s, strings.HasPrefix(Do(s, conn, "info server")[0].Text, "# Server"))

		binary, replies := "\x00\xff\r\n $4\r\nping\r\n", make([]driver.Reply, 4)
		require.NoError(s, conn.Do([]driver.Command{{"set", binary, binary}, {"get", binary}, {"set", "e", ""}, {"get", "e"}}, replies))
		assert.Equal(s, []driver.Reply{text("OK"), text(binary), text("OK"), text("")}, replies)
	}
}

func refusals(s suite) {
	server := rig.Start(s)
	node := s.open(at(server))
	conn := Dial(s, node)
	replies := Do(s, conn, "evalsha "+strings.Repeat("0", 40)+" 0", "set k v", "incr k", "get k")
	assert.Regexp(s, "^NOSCRIPT ", replies[0].Err())
	assert.Regexp(s, "^ERR value is not an integer", replies[2].Err())
	assert.Equal(s, text("v"), replies[3])

	id := Do(s, conn, "client id")[0]

	// Clients retry this one, or take it for the whole pipeline's.
	server.Do("replicaof", "127.0.0.1", rig.FreePort(s))
	replies = Do(s, conn, "set k w", "get k")
	assert.Regexp(s, "^READONLY ", replies[0].Err())
	assert.Equal(s, text("v"), replies[1])

	// go-redis also gives up the connection after it. It may then fail, but not go on with another.
	if replies, err := Try(conn, "client id"); err == nil && !s.driver.Borrows {
		assert.Equal(s, id, replies[0])
	}
}

func largePipeline(s suite) {
	conn := Dial(s, s.open(at(rig.Start(s))))
	count := int64(0)
	for _, size := range []int{1, 5000, 3} {
		lines := make([]string, size)
		for i := range lines {
			lines[i] = "incr " + strings.Repeat("k", 100)
		}
		for _, reply := range Do(s, conn, lines...) {
			count++
			require.Equal(s, integer(count), reply)
		}
	}
}

func dedicated(s suite) {
	server := rig.Start(s)
	node := s.open(at(server))
	a, b := Dial(s, node), Dial(s, node)
	if s.driver.Borrows {
		return
	}
	id := Do(s, a, "client id")[0]
	assert.NotEqual(s, id, Do(s, b, "client id")[0])
	assert.Equal(s, id, Do(s, a, "client id")[0])

	server.Do("client", "kill", "id", id.Int)
	for range 3 {
		_, err := Try(a, "client id")
		require.Error(s, err, "it must not connect again")
		assert.NotErrorIs(s, err, driver.ErrClosed)
	}

	other := strconv.FormatInt(Do(s, b, "client id")[0].Int, 10)
	b.Close()
	rig.Eventually(s, "the connection to close", func() bool { return server.Do("client", "list", "id", other) == "" })
}

func sentOnce(s suite) {
	if s.driver.Resends {
		s.Skip("this client cannot be kept from sending it again")
	}
	server := rig.Start(s)
	link := rig.Link(s, server.Addr())[0]
	conn := Dial(s, s.open(at(link)))
	link.DropReplyTo("counter")
	_, err := Try(conn, "incr counter", "get counter")
	require.Error(s, err)
	assert.Equal(s, "1", server.Do("get", "counter"))
}

func noTimeout(s suite) {
	if s.driver.Borrows {
		s.Skip("a borrowed connection has the client's timeouts")
	}
	target := at(rig.Start(s))
	target.Timeout = 300 * time.Millisecond
	assert.Equal(s, integer(0), Do(s, Dial(s, s.open(target)), "set k v", "wait 1 800")[1])
}

func closeInterrupts(s suite) {
	server := rig.Start(s)
	node := s.open(at(server))
	conn := Dial(s, node)
	done := background(func() error {
		_, err := Try(conn, "set k v", "wait 1 0")
		return err
	})
	rig.Eventually(s, "the WAIT", func() bool { return server.Info("blocked_clients") == "1" })
	server.Freeze()
	_ = await(s, background(func() error { conn.Close(); conn.Close(); return nil }), "Close")
	err := await(s, done, "Do")
	require.Error(s, err)
	assert.NotErrorIs(s, err, driver.ErrClosed, "the user's client is still open")
	server.Thaw()

	_, err = Try(conn, "get k")
	require.Error(s, err)
	assert.Equal(s, text("v"), Do(s, Dial(s, node), "get k")[0])
}

func contextEnds(s suite) {
	link := rig.Link(s, rig.Start(s).Addr())[0]
	node := s.open(at(link))
	link.Set(proxy.Stalled)
	ctx, cancel := context.WithTimeout(s.Context(), 50*time.Millisecond)
	defer cancel()
	dialled := background(func() error {
		conn, err := node.Dial(ctx)
		if err == nil {
			conn.Close()
		}
		return err
	})
	listened := background(func() error { return node.Listen(ctx, "c", func() {}, func(string) {}) })
	if err := await(s, dialled, "Dial"); !s.driver.Borrows {
		assert.Error(s, err)
	}
	assert.Error(s, await(s, listened, "Listen"))
	link.Set(proxy.Open)
}

func login(s suite) {
	server := rig.Start(s)
	server.Do("acl", "setuser", "app", "on", ">secret", "~*", "&*", "+@all")
	for _, resp2 := range []bool{false, true} {
		target := Target{Addrs: []string{server.Addr()}, Username: "app", Password: "secret", DB: 3, Name: "mine", RESP2: resp2}
		info := Do(s, Dial(s, s.open(target)), "client info")[0].Text
		for _, want := range []string{" user=app", " db=3 ", " name=mine "} {
			assert.Contains(s, info, want)
		}
	}

	target := Target{Addrs: []string{server.Addr()}, Username: "app", Password: "secret"}
	node := s.open(target)
	server.Do("acl", "setuser", "app", "resetpass", ">changed")
	var refusal driver.ServerError
	require.ErrorAs(s, useOnce(s.Context(), node), &refusal)
	assert.Regexp(s, "^WRONGPASS ", refusal)
	require.ErrorAs(s, await(s, s.listen(node).done, "Listen"), &refusal)
	assert.Regexp(s, "^WRONGPASS ", refusal)
}

func refusedPort(s suite) {
	server := rig.Start(s)
	node := s.open(at(server))
	server.Kill()
	var refused *net.OpError
	require.ErrorAs(s, useOnce(s.Context(), node), &refused)
	assert.Equal(s, "dial", refused.Op)

	server.Restart()
	assert.NoError(s, useOnce(s.Context(), node))
}

func closedClient(s suite) {
	node, closeClient, err := s.driver.Open(at(rig.Start(s)))
	require.NoError(s, err)
	conn := Dial(s, node)
	Do(s, conn, "get k")
	closeClient()
	if _, err = Try(conn, "get k"); !s.driver.OutlivesClient {
		assert.ErrorIs(s, err, driver.ErrClosed)
	}
	assert.ErrorIs(s, useOnce(s.Context(), node), driver.ErrClosed)
	assert.ErrorIs(s, await(s, s.listen(node).done, "Listen"), driver.ErrClosed)
}

func listens(s suite) {
	server := rig.Start(s)
	for _, resp2 := range []bool{false, true} {
		target := at(server)
		target.RESP2 = resp2
		node := s.open(target)
		for _, end := range []func(listener){
			func(l listener) { l.stop() },
			func(listener) { server.Do("client", "kill", "type", "pubsub") },
		} {
			l := s.listen(node)
			await(s, l.live, "the confirmation")
			for _, message := range []string{"one", "", "\x00\r\n"} {
				require.Equal(s, "1", server.Do("publish", "c", message))
				assert.Equal(s, message, await(s, l.messages, "a message"))
			}
			end(l)
			err := await(s, l.done, "Listen")
			require.Error(s, err)
			assert.NotErrorIs(s, err, driver.ErrClosed)
			assert.Empty(s, l.live)
			rig.Eventually(s, "the subscription to end", func() bool { return server.Do("publish", "c", "") == "0" })
		}
	}
}

func forbiddenChannel(s suite) {
	server := rig.Start(s)
	server.Do("acl", "setuser", "app", "on", ">secret", "~*", "resetchannels", "+@all")
	l := s.listen(s.open(Target{Addrs: []string{server.Addr()}, Username: "app", Password: "secret"}))
	var refusal driver.ServerError
	require.ErrorAs(s, await(s, l.done, "Listen"), &refusal)
	assert.Regexp(s, "^NOPERM ", refusal)
	assert.Empty(s, l.live)
}

func clusterServers(s suite) {
	if s.driver.Borrows {
		s.Skip("a wrapped cluster client is refused")
	}
	servers := rig.StartCluster(s, 2, false)
	node, closeClient, err := s.driver.Open(Target{Addrs: servers.Addrs()[:1], Cluster: true})
	require.NoError(s, err)
	defer closeClient()
	cluster, ok := node.(driver.Cluster)
	require.True(s, ok)
	assert.Contains(s, cluster.Seeds(), servers.Addrs()[0])
	fixed, err := cluster.FixedSlots(s.Context())
	require.NoError(s, err)
	assert.Nil(s, fixed)
	assert.Len(s, Do(s, Dial(s, cluster), "cluster slots")[0].Items, 2)

	// Keys of several slots, and commands without a key, stay on the one connection. Redirections are not followed.
	here, alsoHere, there := servers.NameOn(1, "a"), servers.NameOn(1, "b"), servers.NameOn(0, "c")
	second := cluster.Server(servers.Addrs()[1])
	assert.Equal(s, servers.Addrs()[1], second.Addr())
	conn := Dial(s, second)
	replies := Do(s, conn, "set "+there+" v", "set "+here+" v", "set "+alsoHere+" v", "wait 0 1", "cluster myid")
	assert.Regexp(s, "^MOVED \\d+ "+servers.Addrs()[0], replies[0].Err())
	assert.Equal(s, []driver.Reply{text("OK"), text("OK"), integer(0), text(servers.Masters[1].ID())}, replies[1:])

	l := s.listen(cluster)
	await(s, l.live, "the confirmation")
	Do(s, conn, "publish c hello")
	assert.Equal(s, "hello", await(s, l.messages, "a message"))

	// The client knows neither of these masters: one only imports a slot, and the other's slot was never asked for.
	importer := servers.AddMaster()
	servers.Migrate(servers.Slot("{"+here+"}"), servers.Masters[1], importer)
	assert.Regexp(s, "^ASK ", Do(s, conn, "eval return(1) 1 {"+here+"}absent")[0].Err())
	assert.Equal(s, text(importer.ID()), Do(s, Dial(s, cluster.Server(importer.Addr())), "cluster myid")[0])
	owner := servers.AddMaster()
	servers.Migrate(servers.Slot(there), servers.Masters[0], owner).Finish()
	assert.Equal(s, text(owner.ID()), Do(s, Dial(s, cluster.Server(owner.Addr())), "cluster myid")[0])

	closeClient()
	if _, err = Try(conn, "cluster myid"); !s.driver.OutlivesClient {
		assert.ErrorIs(s, err, driver.ErrClosed)
	}
	rig.Eventually(s, "ErrClosed", func() bool { return errors.Is(useOnce(s.Context(), second), driver.ErrClosed) })
}

func followsSentinel(s suite) {
	master := rig.Start(s)
	replica := master.Replica()
	sentinel := rig.Sentinel(s, master)
	node := s.open(Target{Addrs: []string{sentinel.Addr()}, MasterName: rig.MasterName})
	reaches := func(server *rig.Server) bool {
		conn, err := node.Dial(s.Context())
		if err != nil {
			return false
		}
		defer conn.Close()
		replies, err := Try(conn, "info server")
		return err == nil && strings.Contains(replies[0].Text, "tcp_port:"+server.Port())
	}
	require.True(s, reaches(master))
	if !s.driver.Borrows {
		assert.Equal(s, "Sentinel master", node.Addr())
	}
	master.Kill()
	rig.Eventually(s, "the new master", func() bool { return reaches(replica) })
}
