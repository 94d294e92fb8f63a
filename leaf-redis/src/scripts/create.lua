local key, now, first, step, description = KEYS[1], unpack(ARGV)
if redis.call('EXISTS', key) == 1 then return 0 end
redis.call('HSET', key, 'update_time', now, 'max_id', first, 'step', step)
if description then redis.call('HSET', key, 'description', description) end
return 1
