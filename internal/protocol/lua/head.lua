-- The start of the scripts that may keep records. Their last key is the records, or repeats the first if there are none.
local KEYS, ARGV, call, try = KEYS, ARGV, redis.call, redis.pcall
local records = KEYS[#KEYS] ~= KEYS[1] and KEYS[#KEYS]

