-- The lock key. A writer's key is a string, its value: "q1.<ticket>.<id>.<attempt>:<holder>". The part before the
-- attempt is the owner; with the attempt it is the token. Readers share a sorted set with two members each: the owner,
-- scored by its deadline, and '#' .. owner, scored by minus its attempt. Anything else is somebody else's lock.
local READERS, FOREIGN = 1, 2

-- This reader stands in for readers who were evicted, or copied from another node, until their last deadline.
local PLACEHOLDER = 'q1.00000000000000.0000000000000000.00000001:'

local function owner(value) return string.sub(value, 1, 34) end
local function token(value) return string.sub(value, 1, 43) end
local function attempt(value) return tonumber(string.sub(value, 36, 43), 16) end

-- No step matches a value that is kept by MinHold or revoked by ForceUnlock, so it stays until it expires.
local function kept(value) return 'k' .. string.sub(value, 2) end
local function revoked(value) return 'r' .. string.sub(value, 2) end

local function record(key, value, ms)
  if records and (evicts or long(ms)) then
    new_records = new_records + must('HSET', records, key, record_text(value, ms))
  end
end

-- settle drops some dead readers, and makes the key expire at the last reader's deadline.
local function settle(key)
  for _, dead in ipairs(call('ZRANGEBYSCORE', key, 1, now, 'LIMIT', 0, 16)) do
    call('ZREM', key, dead, '#' .. dead)
  end
  local left = tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2] or 0) - now
  if left > 0 then
    record(key, PLACEHOLDER, left)
    call('PEXPIRE', key, left)
  else
    unrecord(key)
    call('DEL', key)
  end
end

-- write puts value into a key that is free, or that readers hold if shared. It makes no record of a writer.
local function write(key, value, ms, shared)
  if shared then
    call('ZADD', key, now + ms, owner(value), -attempt(value), '#' .. owner(value))
    settle(key)
  else
    call('SET', key, value, 'PX', ms)
  end
end

-- take is write with a record. The record comes first, so that a failure leaves no key without one.
local function take(key, value, ms, shared)
  record(key, shared and PLACEHOLDER or value, ms)
  write(key, value, ms, shared)
end

-- restore brings an evicted key back from its record, and reports whether it did.
local function restore(key)
  local text = must('HGET', records, key)
  if not text then
    return false
  end
  local left, value = read_record(text)
  if left <= 0 then
    return false
  end
  get_past_full(key)
  write(key, value, left, value == PLACEHOLDER)
  return true
end

-- state returns false if the key is free, or else its string value, READERS or FOREIGN.
local function state(key)
  local value = try('GET', key)
  if not value and evicts and restore(key) then
    value = try('GET', key)
  end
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
    return deadline > now and -tonumber(call('ZSCORE', key, '#' .. owner(value))) or nil
  end
  return type(st) == 'string' and owner(st) == owner(value) and attempt(st) or nil
end

local function has_token(key, st, value) return held(key, st, value) == attempt(value) end

-- identity tells one holder of a key from another: a writer by its value, readers by '#' and one of them, and
-- another library by a digest, as its value is a secret.
local function identity(key, st)
  if st == READERS then
    return call('ZRANGE', key, 0, 0)[1]
  elseif type(st) ~= 'string' then
    return st and 'foreign' or ''
  end
  return string.find(st, '^[qkr]1%.') and st or redis.sha1hex(st)
end

local function delete(key)
  unrecord(key)
  call('DEL', key)
end

-- drop removes an owner that has the key.
local function drop(key, st, value)
  if st == READERS then
    call('ZREM', key, owner(value), '#' .. owner(value))
    settle(key)
  else
    delete(key)
  end
end

-- prolong makes an owner's hold last at least ms. It never shortens it, and always writes, because WAIT after a
-- script that wrote nothing reports a false acknowledgement.
local function prolong(key, st, value, ms)
  local left = math.max(ms, call('PTTL', key), 1)
  call('PEXPIRE', key, left) -- first, to get past a full server
  if st == READERS then
    take(key, value, math.max(ms, tonumber(call('ZSCORE', key, owner(value)) or 0) - now), true)
  else
    record(key, st, left)
  end
end

