-- head.lua, batch.lua, record.lua, key.lua, queue.lua and ops.lua are joined into one script, which runs a batch of steps.
-- One script means that a missing script fails all of them or none.
--
-- KEYS: each step's lock key; then each one's side key (its queue, fence counter or spent token); then the marker and
--       the records. A side key that is not wanted repeats its lock key, and the last two repeat the first key.
-- ARGV: 1 the settings, "<evicts: 0 or 1><counts subscribers: 0 or 1><quarantine in ms> <the sender's channel>";
--       2 the number of plain releases, which come first and have one argument, their value.
--       Each other step has four: its name, its value, a time in ms, and an argument of its own.
-- The reply is 1 if there were only plain releases and all succeeded. Otherwise it is whether all
-- plain releases succeeded, and a result for each of the other steps.
--
-- Any step may run twice, or late. Numbers above 10^14 go through string.format, as '..' rounds them.
local plain, count = ARGV[2] + 0, #KEYS / 2 - 1

-- The common case: releases of keys that nobody waits for. It comes before the functions, as defining them takes time on
-- each run.
local released = plain == 0 or call('EXISTS', unpack(KEYS, count + 1, count + plain)) == 0
if released and plain > 0 then
  local values = call('MGET', unpack(KEYS, 1, plain))
  for i = 1, plain do
    released = released and values[i] == ARGV[2 + i]
  end
  if released then
    call('DEL', unpack(KEYS, 1, plain))
    if records then
      try('HDEL', records, unpack(KEYS, 1, plain))
    end
    if plain == count then
      return 1
    end
  end
end

local marker_key = KEYS[#KEYS - 1] ~= KEYS[1] and KEYS[#KEYS - 1]
local evicts, counts_subscribers = string.sub(ARGV[1], 1, 1) == '1', string.sub(ARGV[1], 2, 2) == '1'
local space = string.find(ARGV[1], ' ', 1, true)
local quarantine, channel = tonumber(string.sub(ARGV[1], 3, space - 1)), string.sub(ARGV[1], space + 1)

-- A key is long if the quarantine alone cannot protect it.
local function long(ms) return quarantine > 0 and ms > quarantine end

-- A full server refuses a script's first write if that needs memory, and allows all later ones.
local function get_past_full(key) call('PEXPIRE', key, math.max(call('PTTL', key), 1)) end

