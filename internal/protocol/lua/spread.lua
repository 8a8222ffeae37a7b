-- Sets all its keys for a second. Behind a proxy that shards, they all land on the first one's server.
redis.call('PEXPIRE', KEYS[1], 1000) -- gets past a full server
for _, key in ipairs(KEYS) do
  redis.call('SET', key, '', 'PX', 1000)
end
return 1
