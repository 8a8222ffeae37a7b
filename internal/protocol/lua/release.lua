-- Releases a writer's key (KEYS[1], with the value ARGV[1]) if nobody is in its queue (KEYS[2]). In any other case it does
-- nothing and returns 0, and the batch script takes over.
if redis.pcall('GET', KEYS[1]) == ARGV[1] and redis.call('EXISTS', KEYS[2]) == 0 then
  return redis.call('DEL', KEYS[1])
end
return 0
