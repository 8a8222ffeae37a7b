-- The steps. Each takes (key, side key or nil, value, ms, argument) and returns 1 for yes, 0 for no, or
-- { yes or no, number, text, ... }. Only release accepts any attempt of an owner: the rest need the very token, as an
-- older attempt's grant can still be replaced.
local ops = {}

local function listening(listens) return listens and 1 or (listens == false and 0 or -1) end

-- ask replaces the owner's older attempt, takes the key if it is the owner's turn, and otherwise queues for life ms.
-- Without callers it is a holder that lacks this node, and goes first. It never overwrites another token, whose vote may
-- still be counted. A refusal is { 0, the key's time left, its identity, whether the sender is subscribed: 1, 0 or -1 }.
local function ask(key, queue, value, ms, life, shared, callers)
  local st = state(key)
  local had = held(key, st, value)
  if had == attempt(value) then
    prolong(key, st, value, long(ms) and ms or 0) -- a long key may have been only reserved
    return 1
  elseif had and had > attempt(value) then
    return 0
  elseif had then
    drop(key, st, value)
    st = state(key)
  end

  local open = not st or (shared and st == READERS)
  local others_wait = queue and call('EXISTS', queue) == 1
  if open and not others_wait then
    take(key, value, ms, shared)
    return 1
  end

  local listens
  if queue and (open or life > 0) then
    local score = ticket_score(value)
    local older = others_wait and queued(queue, score, value)
    if not callers then
      unqueue(queue, value)
      enqueue(queue, 0, value, shared, ms, life, '', false, '')
    elseif not older or attempt(older) < attempt(value) then
      if older then
        call('ZREM', queue, older)
      end
      listens = life > 0 and subscribed(channel)
      enqueue(queue, score, value, shared, ms, math.max(life, 1000), channel, listens, callers)
    end
    if not st or st == READERS then
      promote(key, queue, value)
      st = state(key)
      if has_token(key, st, value) then
        prolong(key, st, value, ms)
        return { 1 }
      end
    end
    if life == 0 then
      unqueue(queue, value)
    end
  end
  return { 0, call('PTTL', key), identity(key, st), listening(listens) }
end

-- The argument of lock is "<w|r><callers><life>".
function ops.lock(key, queue, value, ms, arg)
  return ask(key, queue, value, ms, tonumber(string.sub(arg, 10)), string.sub(arg, 1, 1) == 'r', string.sub(arg, 2, 9))
end

-- The argument of repair is "<w|r><life>".
function ops.repair(key, queue, value, ms, arg)
  return ask(key, queue, value, ms, tonumber(string.sub(arg, 2)), string.sub(arg, 1, 1) == 'r')
end

-- reclaim is a repair on a node that has lost its data. Its argument is "<w|r><the end of the quarantine>": after that,
-- others may have had the key.
function ops.reclaim(key, queue, value, ms, arg)
  if now >= tonumber(string.sub(arg, 2)) then
    return 0
  end
  get_past_full(queue or key)
  return ask(key, queue, value, ms, 2000, string.sub(arg, 1, 1) == 'r')
end

-- The argument of renew is "<w|r>". A reader joins again where a placeholder stands in for it.
function ops.renew(key, _, value, ms, arg)
  local st = state(key)
  if st ~= value and not has_token(key, st, value) and not (arg == 'r' and st == READERS and held(key, st, PLACEHOLDER)) then
    return 0
  end
  prolong(key, st, value, ms)
  return 1
end

-- release frees the key, or with ms > 0 keeps it that long. A writer that was revoked has stopped by now, so its
-- revoked value goes too. The argument is "<w|r>".
function ops.release(key, queue, value, ms, arg)
  local st = state(key)
  local had = held(key, st, value)
  local stood_in = arg == 'r' and st == READERS and held(key, st, PLACEHOLDER)
  if (had or stood_in) and ms > 0 then
    -- The key is never absent in between, or a migrating slot would refuse to write it again.
    get_past_full(key)
    take(key, kept(value), ms, st == READERS)
  end
  if had and (ms == 0 or st == READERS) then
    drop(key, st, value)
  elseif type(st) == 'string' and owner(st) == owner(revoked(value)) then
    delete(key)
  elseif queue and not had then
    unqueue(queue, value)
  end
  promote(key, queue)
  return (had or stood_in) and 1 or 0
end

-- fence raises the counter, and returns { 1, counter }. With ">floor" it raises it to at least floor. Otherwise it draws
-- a new number: at least the proposal in "~proposal", if that is within a second of the server's clock, or else that clock.
function ops.fence(key, counter, value, _, arg)
  local st = state(key)
  if st ~= value and (st == READERS or not has_token(key, st, value)) then
    return 0
  end
  local n, wanted = tonumber(call('GET', counter) or 0), tonumber(string.sub(arg, 2))
  if string.sub(arg, 1, 1) == '>' then
    n = math.max(n, wanted)
  else
    n = math.max(n + 1, math.abs(wanted - now_us) <= 1000000 and wanted or now_us)
  end
  call('SET', counter, string.format('%.0f', n))
  return { 1, n }
end

-- resume swaps value in for the old token, which is then spent for all but copies of this step. A refusal names the
-- token that it was spent on.
function ops.resume(key, spent, value, ms, old)
  local successor = call('GET', spent)
  local st = state(key)
  if successor and successor ~= token(value) then
    return { 0, 0, successor }
  elseif type(st) ~= 'string' or (st ~= value and (successor or token(st) ~= old)) then
    return 0
  end
  call('SET', spent, token(value), 'PX', ms)
  take(key, value, math.max(ms, call('PTTL', key)), false)
  return 1
end

-- unresume takes back resumes that have not won, so that a rival can. A late copy spares the owner's later attempts.
function ops.unresume(key, spent, value, _, old)
  local had, successor = held(key, state(key), value), call('GET', spent)
  if not had or had > attempt(value) then
    return 1
  elseif successor and owner(successor) ~= owner(value) then
    delete(key) -- only a copy brought it here, and the token stays spent
  else
    call('DEL', spent)
    take(key, old .. ':', math.max(call('PTTL', key), 1), false)
  end
  return 1
end

local function waiters(queue)
  local found = {}
  for _, member in ipairs(queue and call('ZRANGE', queue, 0, -1) or {}) do
    local entry = parse(member)
    if entry.channel ~= '' and alive(entry) then
      found[#found + 1] = { entry.value, entry.shared and 1 or 0, entry.callers }
    end
  end
  return found
end

-- inspect returns { held, time left, identity, readers, waiters }.
function ops.inspect(key, queue)
  local st = state(key)
  local readers = st == READERS and call('ZCOUNT', key, now + 1, '+inf') or 0
  return { st and 1 or 0, call('PTTL', key), identity(key, st), readers, waiters(queue) }
end

function ops.exists(key) return state(key) and 1 or 0 end

-- recognize says whether a key is one of our locks. It reads little of it, as it may be a large value of the application.
function ops.recognize(key)
  local kind = call('TYPE', key).ok
  if kind == 'string' then
    return string.find(must('GETRANGE', key, 0, 43), '^[qkr]1%.%x+%.[%w_-]+%.%x+:$') and 1 or 0
  end
  return kind == 'zset' and state(key) == READERS and 1 or 0
end

-- is_holder reports whether the key still has the holder that inspect named.
local function is_holder(key, st, holder)
  if st == READERS then
    return string.sub(holder, 1, 1) == '#' and call('ZSCORE', key, holder)
  end
  return st and identity(key, st) == holder
end

-- running reports whether somebody may be working under the key, and can find out that it was revoked.
local function running(key, st)
  if st == READERS then
    for _, reader in ipairs(call('ZRANGEBYSCORE', key, now + 1, '+inf')) do
      if string.sub(reader, 1, 1) == 'q' then
        return true
      end
    end
    return false
  end
  return call('PTTL', key) > 0 and not (type(st) == 'string' and string.sub(st, 1, 3) == 'k1.')
end

-- force revokes the inspected holder, and only that one, so that a late copy cannot evict the next. A writer's revoked
-- value names it; any other holder gets the one in value. It returns { whether it found that holder, time left, identity }.
function ops.force(key, queue, value, _, holder)
  local st = state(key)
  local found = is_holder(key, st, holder)
  if found then
    local left = running(key, st) and math.min(call('PTTL', key), quarantine) or 0
    if left > 0 then
      get_past_full(key)
      take(key, string.find(holder, '^[qr]1%.') and revoked(holder) or value, left, false)
    else
      delete(key)
    end
  end
  promote(key, queue)
  st = state(key)
  return { found and 1 or 0, call('PTTL', key), identity(key, st) }
end

-- copy writes a key that other nodes have, while the marker is the one in the argument: "<0|1><revoked value><marker>".
-- Another holder's key is a partial grant that nobody has counted, unless the flag says otherwise.
-- If it may have been counted, neither holder gets the key, and nor does anybody else until both have ended.
function ops.copy(key, _, value, ms, arg)
  if call('GET', marker_key) ~= string.sub(arg, 46) then
    return 0
  end
  local st, shared = state(key), value == PLACEHOLDER
  if (shared and st == READERS) or (not shared and type(st) == 'string' and token(st) == token(value)) then
    prolong(key, st, value, ms)
    return 1
  end
  local ours = st == READERS or (type(st) == 'string' and string.find(st, '^q1%.'))
  if st and (string.sub(arg, 1, 1) == '1' or not ours) then
    value, shared, ms = string.sub(arg, 2, 45), false, math.max(ms, call('PTTL', key))
  end
  call('DEL', key) -- gets past a full server too
  take(key, value, ms, shared)
  return 1
end

-- uncopy takes back a copy of a key that its holder released meanwhile.
function ops.uncopy(key, _, value)
  local st = state(key)
  if has_token(key, st, value) then
    drop(key, st, value)
  end
  return 1
end

-- await leaves the sender's channel under a bell's key, and ring wakes whoever left theirs last.
function ops.await(bell, _, value, ms)
  call('SET', bell, token(value) .. channel, 'PX', ms)
  return { 0, 0, '', listening(subscribed(channel)) }
end

function ops.ring(bell, _, _, _, text)
  local waiter = call('GET', bell)
  if waiter then
    try('PUBLISH', string.sub(waiter, 44), token(waiter) .. '!\n' .. text)
  end
  return 1
end

-- run turns an error into a result, so that one step cannot fail the others.
local function run(step, key, side, value, ms, arg)
  local ok, result = pcall(step, key, side ~= key and side or nil, value, ms, arg)
  if ok then
    return result
  end
  return type(result) == 'table' and result.err or tostring(result)
end

local results = { released and 1 or 0 }
for i = released and plain + 1 or 1, count do
  local at = 4 * i - 3 * plain - 1
  if i <= plain then
    results[#results + 1] = run(ops.release, KEYS[i], KEYS[count + i], ARGV[2 + i], 0, 'w')
  else
    results[#results + 1] = run(ops[ARGV[at]], KEYS[i], KEYS[count + i], ARGV[at + 1], tonumber(ARGV[at + 2]), ARGV[at + 3])
  end
end
prune()
return results
