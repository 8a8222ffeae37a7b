package node

import (
	"slices"

	"github.com/quorlock/quorlock/driver"
	"github.com/quorlock/quorlock/internal/protocol"
	"github.com/quorlock/quorlock/internal/quorum"
)

// findClusterMarker returns the marker in the master's lowest slot that is not moving, so that all Lockers watch the same
// one. It returns none for a master that has no slot yet, and only imports one.
func (s *survey) findClusterMarker() ([]protocol.MarkerKey, error) {
	ranges, err := s.slotRanges()
	if err != nil {
		return nil, err
	}
	ranges = slices.DeleteFunc(ranges, func(r driver.SlotRange) bool { return r.Addr != s.link.addr })
	for _, key := range s.link.node.cluster.markerKeys(ranges) {
		peek, here, err := s.peekInSlot(key)
		if err != nil {
			return nil, err
		}
		if here {
			return []protocol.MarkerKey{{Key: key}}, s.carryLossOver(key, ranges, peek.Info)
		}
	}
	return []protocol.MarkerKey{{}}, nil
}

// peekInSlot returns false if the marker's slot is leaving the master, or has left it.
func (s *survey) peekInSlot(key string) (peek protocol.Peek, here bool, err error) {
	replies, err := s.ask(protocol.MarkerKey{Key: key}.Peek(true))
	if err != nil {
		return peek, false, err
	}
	if code, _ := refusalCode(replies[0].Err()); code == "ASK" || code == "MOVED" {
		return peek, false, nil
	}
	peek, err = protocol.DecodePeek(replies[0])
	return peek, err == nil, err
}

// carryLossOver looks a last time at the markers that the Locker watched before the master got a lower slot. If one shows a
// loss, the Locker takes it for what it knew under key, which then records that loss.
func (s *survey) carryLossOver(key string, ranges []driver.SlotRange, info protocol.Info) error {
	c := s.link.node.cluster
	for earlierKey, known := range c.markersIn(ranges) {
		if earlierKey == key {
			continue
		}
		peek, here, err := s.peekInSlot(earlierKey)
		if err != nil {
			return err
		}
		sighting := quorum.Sighting{Now: peek.Now, Info: info, Known: &known}
		if found, err := protocol.ParseMarker(peek.Marker); err == nil {
			sighting.Found = &found
		}
		if here && s.cfg.Guard.NextMarker(sighting).ID != known.ID {
			c.rememberMarker(key, known)
		}
		c.forgetMarker(earlierKey)
	}
	return nil
}

// slotRanges returns the slot map as this server has it. The Locker's own may not know of a promotion yet.
func (s *survey) slotRanges() ([]driver.SlotRange, error) {
	if c := s.link.node.cluster; c.fixed.Load() {
		var ranges []driver.SlotRange
		for _, r := range *c.slots.Load() {
			ranges = append(ranges, r.SlotRange)
		}
		return ranges, nil
	}
	replies, err := s.ask(slotsCommand)
	if err != nil {
		return nil, err
	}
	return parseSlots(replies[0], s.link.addr), replies[0].Err()
}
