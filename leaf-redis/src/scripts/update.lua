local key, now, least, step = KEYS[1], unpack(ARGV)
local counter = redis.call('HMGET', key, 'max_id')[1]
if counter and least ~= '' and (counter:find('^-') or at_most(counter, least)) then
  redis.call('HSET', key, 'update_time', now, 'max_id', least)
end
-- Even with no change, so that WAIT confirms the counter that is returned.
if counter then redis.call('HSET', key, 'update_time', now) end
if counter and step ~= '' then redis.call('HSET', key, 'update_time', now, 'step', step) end
return redis.call('HMGET', key, 'max_id', 'step', 'description')
