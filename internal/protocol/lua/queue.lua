-- The queue: a sorted set scored by ticket, or by 0 for a holder that lacks this node. A member is
-- "<token> <w|r> <ttl> <deadline> <listens> <length of channel> <channel><holder><callers>". A waiter of format 1 has no
-- "2." in its channel's name, and no callers (8 hex digits).

local function parse(member)
  local kind, ttl, deadline, listens, size, at = string.match(member, '^ (%a) (%d+) (%d+) (%d) (%d+) ()', 44)
  local wake = string.sub(member, at, at + size - 1)
  local current = string.sub(wake, -19, -17) == ':2.'
  return {
    value = token(member) .. ':' .. string.sub(member, at + size, current and -9 or -1),
    callers = current and tonumber(string.sub(member, -8), 16) or 1,
    current = current,
    shared = kind == 'r',
    ttl = tonumber(ttl),
    deadline = tonumber(deadline),
    listens = listens == '1',
    channel = wake,
  }
end

-- subscribed returns nil where that cannot be known: a server among several counts only its own subscribers.
local function subscribed(name)
  local reply = counts_subscribers and try('PUBSUB', 'NUMSUB', name)
  if reply and reply[2] then
    return reply[2] > 0
  end
end

local function alive(entry)
  return entry.deadline > now and not (entry.listens and subscribed(entry.channel) == false)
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

-- enqueue adds an entry that lasts life ms. An entry whose wake is '' gets no message, and has no callers. It asks for at
-- most the quarantine, so that a waiter that has frozen does not take a long key.
local function enqueue(queue, score, value, shared, ms, life, wake, listens, callers)
  local member = string.format('%s %s %.0f %.0f %d %d ', token(value), shared and 'r' or 'w',
    long(ms) and quarantine or ms, now + life, listens and 1 or 0, #wake) .. wake .. string.sub(value, 45) .. callers
  call('ZADD', queue, score, member)
  if call('PTTL', queue) < life then
    call('PEXPIRE', queue, life)
  end
end

local function info_field(section, name)
  local info = try('INFO', section)
  local at = type(info) == 'string' and string.find(info, name, 1, true)
  return at and string.sub(info, at + #name, at + #name + 39) or ''
end

-- proof lets a waiter count a message as this server's vote: "=<now>,<run_id>,<master_replid2>,<marker>". The waiter
-- compares it with what it knows of the server.
local proof_text
local function proof()
  if not proof_text and marker_key then
    proof_text = string.format('=%.0f,%s,%s,%s', now, info_field('server', 'run_id:'),
      info_field('replication', 'master_replid2:'), call('GET', marker_key) or '')
  end
  return proof_text or ''
end

-- grant gives the key to an entry, and tells its waiter. It stands whatever PUBLISH returns: the waiter may have counted
-- it. An entry of format 1 gets no record, which its release would leave behind.
local function grant(key, entry, caller)
  local put = entry.current and take or write
  put(key, entry.value, entry.ttl, entry.shared)
  if entry.channel ~= '' and entry.value ~= caller then
    try('PUBLISH', entry.channel, token(entry.value) .. (entry.current and proof() or '') .. '\n' .. key)
  end
end

-- promote gives the key to the head of the queue if it can have it, and to the readers right behind a reader.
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
      grant(key, entry, caller)
      if not entry.shared then
        return
      end
    end
  end
end

