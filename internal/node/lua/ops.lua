-- The operations. Each takes (key, side key or nil, value, ms, argument) and returns 1 for yes, 0 for no, or
-- { yes or no, number, text, ... }. Only release accepts any attempt of an owner: the rest need the very token, as an
-- older attempt's grant can still be replaced.
local ops = {}

local function has_token(key, st, value)
  return held(key, st, value) == attempt(value)
end

-- ask replaces the owner's older attempt, takes the key if it is the owner's turn, and otherwise queues for life ms.
-- A refusal is { 0, the key's time left, its token, whether the sender is subscribed: 1, 0 or -1 for unknown }.
local function ask(key, queue, value, ms, life, shared, first)
  local st = state(key)
  local had = held(key, st, value)
  if had == attempt(value) then
    prolong(key, st, value, 0)
    return 1
  elseif had and had > attempt(value) then
    return 0
  elseif had then
    drop(key, st, value)
    st = state(key)
  end

  local open = not st or (shared and st == READERS)
  local line = queue and call('EXISTS', queue) == 1
  if open and not line then
    take(key, value, ms, shared)
    return 1
  end

  local listens
  -- Without the right to TIME there is no queue, and the waiter polls.
  if queue and (open or life > 0) and pcall(now) then
    local score = ticket_score(value)
    local older = line and queued(queue, score, value)
    if first then
      unqueue(queue, value)
      enqueue(queue, 0, value, shared, ms, life, '', false)
    elseif not older or attempt(older) < attempt(value) then
      if older then
        call('ZREM', queue, older)
      end
      listens = life > 0 and subscribed(channel)
      enqueue(queue, score, value, shared, ms, math.max(life, 1000), channel, listens)
    end
    if not st or st == READERS then
      promote(key, queue, value)
      st = state(key)
      if has_token(key, st, value) then
        return { 1 }
      end
    end
    if life == 0 then
      unqueue(queue, value)
    end
  end
  local rival = type(st) == 'string' and token(st) or ''
  return { 0, call('PTTL', key), rival, listens and 1 or (listens == false and 0 or -1) }
end

function ops.lock(key, queue, value, ms, life) return ask(key, queue, value, ms, tonumber(life), false, false) end
function ops.rlock(key, queue, value, ms, life) return ask(key, queue, value, ms, tonumber(life), true, false) end

-- A repair goes first in the queue. It never overwrites another token, whose vote may still be counted.
function ops.repair(key, queue, value, ms, life) return ask(key, queue, value, ms, tonumber(life), false, true) end
function ops.rrepair(key, queue, value, ms, life) return ask(key, queue, value, ms, tonumber(life), true, true) end

function ops.renew(key, _, value, ms)
  local st = state(key)
  if st ~= value and not has_token(key, st, value) then
    return 0
  end
  prolong(key, st, value, ms)
  return 1
end

-- release frees the key, or with ms > 0 keeps it that long under a value that no later operation matches.
function ops.release(key, queue, value, ms)
  local st = state(key)
  local had = held(key, st, value)
  if had and ms > 0 then
    -- The key is never absent in between, or a migrating slot would refuse to write it again.
    prolong(key, st, value, 0)
    take(key, 'k' .. string.sub(value, 2), ms, st == READERS)
  end
  if had and (ms == 0 or st == READERS) then
    drop(key, st, value)
  elseif queue and not had then
    unqueue(queue, value)
  end
  promote(key, queue)
  return had and 1 or 0
end

-- fence raises the counter to at least floor or, if that is 0, to a new number.
function ops.fence(key, counter, value, _, floor)
  if state(key) ~= value then
    return 0
  end
  local n = tonumber(call('GET', counter) or 0)
  n = floor == '0' and math.max(n + 1, now_us()) or math.max(n, tonumber(floor))
  call('SET', counter, string.format('%.0f', n))
  return { 1, n }
end

-- resume swaps value in for the old token, which is then spent for all but copies of this operation.
function ops.resume(key, spent, value, ms, old)
  local successor = call('GET', spent)
  local st = state(key)
  if (successor and successor ~= token(value)) or type(st) ~= 'string' then
    return 0
  end
  if st ~= value and (successor or token(st) ~= old) then
    return 0
  end
  call('SET', spent, token(value), 'PX', ms)
  take(key, value, math.max(ms, call('PTTL', key)), false)
  return 1
end

-- identity tells one holder of a key from another. A foreign value is a secret, so it is given as a digest.
local function identity(st)
  if type(st) ~= 'string' then
    return st == READERS and 'readers' or 'foreign'
  end
  return string.find(st, '^[qk]1%.') and st or redis.sha1hex(st)
end

-- inspect returns { held, time left, identity, readers, waiters }.
function ops.inspect(key, queue)
  local st, waiters = state(key), 0
  for _, member in ipairs(queue and call('ZRANGE', queue, 0, -1) or {}) do
    local entry = parse(member)
    waiters = waiters + ((entry.channel ~= '' and alive(entry)) and 1 or 0)
  end
  local readers = st == READERS and call('ZCOUNT', key, now() + 1, '+inf') or 0
  return { st and 1 or 0, call('PTTL', key), st and identity(st) or '', readers, waiters }
end

-- force frees the key if it still has the inspected holder, so that a late copy cannot evict the next one.
function ops.force(key, queue, _, _, holder)
  local st = state(key)
  if st and identity(st) == holder then
    call('DEL', key)
  end
  promote(key, queue)
  return 1
end

-- found sets the flag on the marker that has the given id.
function ops.found(_, _, _, _, id)
  local head, seen, born, run = string.match(call('GET', KEYS[#KEYS]) or '', '^(1 (%S+)) (%d+) %d (.*)$')
  if seen ~= id then
    return 0
  end
  call('SET', KEYS[#KEYS], head .. ' ' .. born .. ' 1 ' .. run)
  return 1
end

local results = { proof, simple and 1 or 0 }
for i = simple and plain + 1 or 1, count do
  local key, side, at = KEYS[i], KEYS[count + i], 4 * i - 3 * plain
  side = side ~= key and side or nil
  if i <= plain then
    results[#results + 1] = guarded(ops.release, key, side, ARGV[3 + i], 0)
  else
    results[#results + 1] = guarded(ops[ARGV[at]], key, side, ARGV[at + 1], tonumber(ARGV[at + 2]), ARGV[at + 3])
  end
end
return results
