//go:build unix

package torture

import (
	"time"

	"github.com/quorlock/quorlock/internal/testkit/proxy"
)

// fault starts a fault at node i, and returns what ends it.
type fault func(i int) (heal func())

func nothing() {}

// storm makes each fault of the network and each of more once, up to three at a time and each at a node of its own.
func (x *torture) storm(more ...fault) {
	faults := append([]fault{
		x.freeze, x.isolate,
		x.onLinks("links refusing", state(proxy.Refusing)),
		x.onLinks("links stalled", state(proxy.Stalled)),
		x.onLinks("links cut", state(proxy.Blackhole)),
		x.onLinks("late deliveries", (*proxy.Proxy).HoldOpen),
		x.onLinks("half-open connections", once((*proxy.Proxy).ForgetOpen)),
		x.onLinks("silent subscriptions", once((*proxy.Proxy).ForgetSubscribed)),
		x.onLinks("replies dropped", once(func(link *proxy.Proxy) { link.DropReplyTo("evalsha") })),
		x.onLinks("links delayed", delay(x.upTo(ttl/4))),
		x.onLinks("slow handshakes", slowHandshake(x.upTo(ttl))),
		x.onLinks("links without messages", func(link *proxy.Proxy) func() {
			link.DropMessages(true)
			return func() { link.DropMessages(false) }
		}),
	}, more...)
	ofNetwork := len(faults) - len(more)
	for order := x.rand.Perm(len(faults)); len(order) > 0; {
		x.watchMarkers()
		var heals []func()
		for step, i := range x.rand.Perm(max(x.nodes, 3))[:1+x.rand.IntN(3)] {
			// One server takes one fault at a time, beside those of its links.
			if len(order) == 0 || x.nodes == 1 && step > 0 && (order[0] == 0 || order[0] >= ofNetwork) {
				break
			}
			heals, order = append(heals, faults[order[0]](i%x.nodes)), order[1:]
		}
		time.Sleep(x.upTo(2 * ttl))
		for _, heal := range heals {
			heal()
		}
		time.Sleep(x.upTo(ttl / 3))
	}
}

// ambush is the textbook case: two halves of the processes reach majorities that share one node, and that node forgets.
func (x *torture) ambush(forget fault) {
	x.watchMarkers()
	x.faults["ambushes"]++
	order, minority := x.rand.Perm(x.nodes), x.nodes/2
	for p, links := range x.links {
		for _, i := range order[1+p%2*minority:][:minority] {
			links[i].Set(proxy.Refusing)
		}
	}
	time.Sleep(ttl) // older leases have more than a bare majority
	forget(order[0])()
	time.Sleep(ttl)
	for _, links := range x.links {
		links.Set(proxy.Open)
	}
}

func (x *torture) freeze(i int) (heal func()) {
	x.faults["freezes"]++
	x.masters[i].Freeze()
	return x.masters[i].Thaw
}

// isolate cuts one process off from all nodes.
func (x *torture) isolate(int) (heal func()) {
	x.faults["processes cut off"]++
	links := x.links[x.rand.IntN(len(x.links))]
	links.Set([]proxy.State{proxy.Refusing, proxy.Stalled, proxy.Blackhole}[x.rand.IntN(3)])
	return func() { links.Set(proxy.Open) }
}

// linkFault starts a fault on a link, and returns what ends it.
type linkFault func(*proxy.Proxy) (heal func())

// onLinks returns a fault that strikes the links of some processes to one node.
func (x *torture) onLinks(kind string, strike linkFault) fault {
	return func(i int) func() {
		var heals []func()
		for _, p := range x.rand.Perm(len(x.links))[:1+x.rand.IntN(len(x.links))] {
			x.faults[kind]++
			heals = append(heals, strike(x.links[p][i]))
		}
		return func() {
			for _, heal := range heals {
				heal()
			}
		}
	}
}

func once(strike func(*proxy.Proxy)) linkFault {
	return func(link *proxy.Proxy) func() {
		strike(link)
		return nothing
	}
}

func state(state proxy.State) linkFault {
	return func(link *proxy.Proxy) func() {
		link.Set(state)
		return func() { link.Set(proxy.Open) }
	}
}

func delay(eachWay time.Duration) linkFault {
	return func(link *proxy.Proxy) func() {
		link.Delay(eachWay)
		return func() { link.Delay(0) }
	}
}

// slowHandshake closes the connections that are open, and makes new ones take long.
func slowHandshake(d time.Duration) linkFault {
	return func(link *proxy.Proxy) func() {
		link.DelayHandshake(d)
		state(proxy.Refusing)(link)()
		return func() { link.DelayHandshake(0) }
	}
}
