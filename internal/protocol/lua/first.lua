-- SET NX PX with a record, for each key. ARGV has a value and a time in ms for each. The reply has a 1 for each key that it
-- took. A key that exists or has a record, and any failure, give a 0, and are left to the batch script.
local count = #KEYS - 1
-- false says that there is no record. After a failure each is nil instead.
local old = try('HMGET', records, unpack(KEYS, 1, count))

local fields = {}
for i = 1, count do
  if old[i] == false then
    fields[#fields + 1] = KEYS[i]
    fields[#fields + 1] = record_text(ARGV[2 * i - 1], ARGV[2 * i])
  end
end
-- The records come first, so that a failure leaves no key without one.
local recorded = #fields > 0 and type(try('HSET', records, unpack(fields))) == 'number'

local results = {}
for i = 1, count do
  results[i] = 0
  if recorded and old[i] == false then
    local set = try('SET', KEYS[i], ARGV[2 * i - 1], 'NX', 'PX', ARGV[2 * i])
    if set and set.ok then
      results[i] = 1
      new_records = new_records + 1
    else
      unrecord(KEYS[i])
    end
  end
end
prune()
return results
