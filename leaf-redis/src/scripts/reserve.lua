local key, now, size, highest = KEYS[1], unpack(ARGV)
local counter, step = unpack(redis.call('HMGET', key, 'max_id', 'step'))
if not (counter and at_most(counter, highest)) then return { 0, counter, step } end
redis.call('HINCRBY', key, 'max_id', size)
redis.call('HSET', key, 'update_time', now)
return { 1, counter, step }
