-- Reads what the restart guard judges a server by. The last key is the marker. ARGV: the sections of INFO to read.
-- The reply is { seconds, microseconds, the marker or '', INFO's text, why INFO was refused or '' }.
local time = redis.pcall('TIME')
if time.err then
  return { err = time.err .. ' (TIME)' }
end
local info, refusal = '', ''
for _, section in ipairs(ARGV) do
  local text = redis.pcall('INFO', section)
  if type(text) ~= 'string' then
    refusal = text.err or 'no text'
    break
  end
  info = info .. text
end
return { time[1] + 0, time[2] + 0, KEYS[1] and redis.call('GET', KEYS[#KEYS]) or '', info, refusal }
