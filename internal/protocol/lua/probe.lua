-- Finds out which keys a proxy sends to the same server. The script runs where KEYS[1] belongs, and returns the first
-- ARGV[1] that came to that server. Without an argument it cleans up.
if not ARGV[1] then
  return redis.call('DEL', KEYS[2])
end
local first = redis.call('GET', KEYS[2])
redis.call('PEXPIRE', KEYS[2], 1000) -- outlasts a slow proxy, and gets past a full server
if not first then
  redis.call('SET', KEYS[2], ARGV[1], 'PX', 1000)
end
return first or ARGV[1]
