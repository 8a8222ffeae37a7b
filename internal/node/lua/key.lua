-- The lock key. A writer's key is a string, its value: "q1.<ticket>.<id>.<attempt>:<holder>". The part before the
-- attempt is the owner; with the attempt it is the token. Readers share a sorted set with two members each: the owner,
-- scored by its deadline, and '#' .. owner, scored by minus its attempt. Anything else is somebody else's lock.
local READERS, FOREIGN = 1, 2

local function owner(value) return string.sub(value, 1, 34) end
local function token(value) return string.sub(value, 1, 43) end
local function attempt(value) return tonumber(string.sub(value, 36, 43), 16) end

-- state returns false if the key is free, or else its string value, READERS or FOREIGN.
local function state(key)
  local value = try('GET', key)
  if type(value) ~= 'table' then
    return value
  end
  if not string.find(value.err, 'WRONGTYPE', 1, true) then
    error(value.err, 0)
  end
  if call('TYPE', key).ok == 'zset' and string.find(call('ZRANGE', key, 0, 0)[1] or '', '^#[qk]1%.') then
    return READERS
  end
  return FOREIGN
end

-- held returns the attempt under which value's owner has the key, or nil. st is the key's state.
local function held(key, st, value)
  if st == READERS then
    local deadline = tonumber(call('ZSCORE', key, owner(value)) or 0)
    return deadline > now() and -tonumber(call('ZSCORE', key, '#' .. owner(value))) or nil
  end
  return type(st) == 'string' and owner(st) == owner(value) and attempt(st) or nil
end

-- settle drops some dead readers, and makes the key expire at the last reader's deadline.
local function settle(key)
  for _, dead in ipairs(call('ZRANGEBYSCORE', key, 1, now(), 'LIMIT', 0, 16)) do
    call('ZREM', key, dead, '#' .. dead)
  end
  local last = call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]
  if last then
    call('PEXPIRE', key, math.max(tonumber(last) - now(), 0))
  end
end

-- take writes value into a key that is free, or that readers hold if shared.
local function take(key, value, ms, shared)
  if shared then
    call('ZADD', key, now() + ms, owner(value), -attempt(value), '#' .. owner(value))
    settle(key)
  else
    call('SET', key, value, 'PX', ms)
  end
end

-- drop removes an owner that has the key.
local function drop(key, st, value)
  if st == READERS then
    call('ZREM', key, owner(value), '#' .. owner(value))
    settle(key)
  else
    call('DEL', key)
  end
end

-- prolong makes an owner's hold last at least ms. It never shortens it, and always writes, because WAIT after a
-- script that wrote nothing reports a false acknowledgement.
local function prolong(key, st, value, ms)
  call('PEXPIRE', key, math.max(ms, call('PTTL', key), 1)) -- first, as a full server allows it and what follows it
  if st == READERS then
    take(key, value, math.max(ms, tonumber(call('ZSCORE', key, owner(value))) - now()), true)
  end
end
