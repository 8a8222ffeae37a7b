-- Replaces the marker, which is the last key, if it is still ARGV[1] ('' for none). The new one is ARGV[2]. If there is
-- an ARGV[3] it is a new marker: its id and birth come from the server's clock, so that a late copy of this script cannot
-- bring an old marker back after a flush.
local key, marker = KEYS[#KEYS], ARGV[2]
if (redis.call('GET', key) or '') ~= ARGV[1] then
  return 0
end
if ARGV[3] then
  local time = redis.call('TIME')
  local now_us = time[1] * 1000000 + time[2]
  marker = string.format('1 %s%.0f %.0f %s', ARGV[3], now_us, math.floor(now_us / 1000), marker)
end
redis.call('PEXPIRE', key, 1000) -- gets past a full server; SET removes the TTL again
redis.call('SET', key, marker)
return 1
