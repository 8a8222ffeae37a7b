-- must runs a command that a user may lack the right to, and names it if it fails: not every server does.
local function must(command, ...)
  local reply = try(command, ...)
  if type(reply) == 'table' and reply.err then
    error(reply.err .. ' (' .. command .. ')', 0)
  end
  return reply
end

local time = must('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = math.floor(now_us / 1000)

-- The records: a hash without a TTL, from a lock key to "<end in ms> <value>". It mirrors long keys, so that they can be
-- copied to a node that has lost them, and all keys on a server that evicts, so that they can be restored.
local new_records = 0

local ends = {} -- by ms, as formatting a number takes long
local function record_text(value, ms)
  ends[ms] = ends[ms] or string.format('%.0f ', now + ms)
  return ends[ms] .. value
end

local function unrecord(key)
  if records then
    try('HDEL', records, key)
  end
end

-- read_record returns a record's time left and its value.
local function read_record(text)
  local gap = string.find(text, ' ', 1, true)
  return tonumber(string.sub(text, 1, gap - 1)) - now, string.sub(text, gap + 1)
end

-- prune samples the records for as long as it finds ended ones, so that they go faster than new ones come.
local function prune()
  for _ = 1, new_records do
    local sample, found = try('HRANDFIELD', records, 4, 'WITHVALUES'), false
    for i = 1, #sample, 2 do
      if read_record(sample[i + 1]) <= 0 then
        unrecord(sample[i])
        found = true
      end
    end
    if not found then
      return
    end
  end
end

