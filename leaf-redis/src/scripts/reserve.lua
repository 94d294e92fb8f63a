local key, now, size, floor, highest = KEYS[1], unpack(ARGV)
local counter, step = unpack(redis.call('HMGET', key, 'max_id', 'step'))
local fits = counter and at_most(floor, counter) and at_most(counter, highest)
if not fits then return { 0, counter, step } end
redis.call('HINCRBY', key, 'max_id', size)
redis.call('HSET', key, 'update_time', now)
return { 1, counter, step }
