-- The files of this folder are joined into one script, which runs one batch of operations. One script means that a
-- missing script fails all of them or none.
--
-- KEYS: each operation's lock key, then each one's side key, then the marker on a quorum node. The side key is the
--       queue, fence counter or spent record; it repeats the lock key where there is none.
-- ARGV: 1 the sender's channel; 2 the mode; 3 the number of plain releases, which come first and have one argument,
--       their value. Each other operation has four: its name, its value, a time in ms, and an argument of its own.
-- Mode: g guarded, v guarded with votes in the batch, c cluster, s standalone.
-- The reply is the marker ('' unless the mode is v), whether all plain releases succeeded at once, and a result for
-- each of the other operations. Where there is no more to say it is the marker alone: a table costs the server more.
--
-- Any operation may run twice, or late. Numbers above 10^14 go through string.format, as '..' rounds them.
local KEYS, ARGV, call, try = KEYS, ARGV, redis.call, redis.pcall
local channel, mode, plain, count = ARGV[1], ARGV[2], ARGV[3] + 0, (#KEYS - #KEYS % 2) / 2

-- The common case in three commands: releases of keys that nobody waits for. It comes before the functions, as
-- defining them takes time on each run.
local simple = plain == 0 or call('EXISTS', unpack(KEYS, count + 1, count + plain)) == 0
if simple and plain > 0 then
  local values = call('MGET', unpack(KEYS, 1, plain))
  for i = 1, plain do
    simple = simple and values[i] == ARGV[3 + i]
  end
  if simple then
    call('DEL', unpack(KEYS, 1, plain))
  end
end
local finished = simple and plain == count
if finished and mode ~= 'v' then
  return ''
end

local micros
local function now_us()
  if not micros then
    local t = call('TIME')
    micros = t[1] * 1000000 + t[2]
  end
  return micros
end

local function now()
  return math.floor(now_us() / 1000)
end

-- marker returns the node's time and its marker: "<now> 1 <id> <born> <founded> <run_id>". A marker that is missing,
-- or was written by another run of the server, shows that data may have been lost, and starts again.
local report
local function marker()
  if not report then
    local info = try('INFO', 'server')
    local at = type(info) == 'string' and string.find(info, 'run_id:', 1, true)
    local run = at and string.sub(info, at + 7, at + 46) or ''
    local stored = call('GET', KEYS[#KEYS])
    if not stored or (at and string.sub(stored, -40) ~= run) then
      stored = string.format('1 %s%.0f %.0f 0 %s', string.sub(channel, -16), now_us(), now(), run)
      call('SET', KEYS[#KEYS], stored)
    end
    report = now() .. ' ' .. stored
  end
  return report
end

-- guarded turns an error into a result, so that one operation cannot fail the others.
local function guarded(f, a, b, c, d, e)
  local ok, result = pcall(f, a, b, c, d, e)
  if ok then
    return result
  end
  return '-' .. (type(result) == 'table' and result.err or tostring(result))
end

local proof = mode == 'v' and guarded(marker) or ''
if finished then
  return proof
end
