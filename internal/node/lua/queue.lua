-- The queue: a sorted set scored by ticket, or by 0 for a holder that lacks this node. A member is
-- "<token> <w|r> <ttl> <deadline> <listens> <length of channel> <channel><holder>".

local function parse(member)
  local kind, ttl, deadline, listens, size, at = string.match(member, '^ (%a) (%d+) (%d+) (%d) (%d+) ()', 44)
  return {
    value = token(member) .. ':' .. string.sub(member, at + size),
    shared = kind == 'r',
    ttl = tonumber(ttl),
    deadline = tonumber(deadline),
    listens = listens == '1',
    channel = string.sub(member, at, at + size - 1),
  }
end

-- subscribed returns nil where that cannot be known: a cluster node counts only its own subscribers.
local function subscribed(name)
  local count = mode ~= 'c' and try('PUBSUB', 'NUMSUB', name)
  if count and count[2] then
    return count[2] > 0
  end
end

local function alive(entry)
  return entry.deadline > now() and not (entry.listens and subscribed(entry.channel) == false)
end

-- queued returns the member of value's owner that has the given score.
local function queued(queue, score, value)
  for _, member in ipairs(call('ZRANGEBYSCORE', queue, score, score)) do
    if owner(member) == owner(value) then
      return member
    end
  end
end

-- ticket_score reads the ticket in halves, which fit the 32 bits that some builds parse.
local function ticket_score(value)
  local high, low = tonumber(string.sub(value, 4, 10), 16), tonumber(string.sub(value, 11, 17), 16)
  return string.format('%.0f', high * 268435456 + low)
end

local function unqueue(queue, value)
  for _, score in ipairs({ ticket_score(value), 0 }) do
    local member = queued(queue, score, value)
    if member then
      call('ZREM', queue, member)
    end
  end
end

-- enqueue adds an entry that lasts life ms. An entry whose wake is '' gets no message.
local function enqueue(queue, score, value, shared, ms, life, wake, listens)
  local member = string.format('%s %s %.0f %.0f %d %d ', token(value), shared and 'r' or 'w', ms, now() + life,
    listens and 1 or 0, #wake) .. wake .. string.sub(value, 45)
  call('ZADD', queue, score, member)
  if call('PTTL', queue) < life then
    call('PEXPIRE', queue, life)
  end
end

-- promote gives the key to the head of the queue if it can have it, and to the readers right behind a reader.
-- A grant stands whatever PUBLISH returns: the waiter may have counted it.
local function promote(key, queue, caller)
  while queue do
    local member = call('ZRANGE', queue, 0, 0)[1]
    local st = member and state(key)
    if not member or (st and st ~= READERS) then
      return
    end
    local entry = parse(member)
    -- A second entry of an owner that reads already would overwrite its deadline.
    local live = alive(entry) and not held(key, st, entry.value)
    if live and st and not entry.shared then
      return
    end
    call('ZREM', queue, member)
    if live then
      take(key, entry.value, entry.ttl, entry.shared)
      if entry.channel ~= '' and entry.value ~= caller then
        local guard = (mode == 'g' or mode == 'v') and marker() or ''
        try('PUBLISH', entry.channel, token(member) .. guard .. '\n' .. key)
      end
      if not entry.shared then
        return
      end
    end
  end
end
