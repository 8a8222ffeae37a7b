-- Returns 1 if SET NX spares a key of another type, such as readers have. Kvrocks overwrites it.
redis.call('DEL', KEYS[1]) -- gets past a full server too
redis.call('ZADD', KEYS[1], 0, '')
local overwritten = redis.call('SET', KEYS[1], '', 'NX', 'PX', 1000)
redis.call('DEL', KEYS[1])
return overwritten and 0 or 1
