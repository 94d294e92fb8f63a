local key, now, first, step, description = KEYS[1], unpack(ARGV)
if redis.call('EXISTS', key) == 1 then
  -- WAIT confirms only this connection's writes, and the key may be another's that is unconfirmed.
  redis.pcall('HSET', key, 'update_time', now)
  return 0
end
redis.call('HSET', key, 'update_time', now, 'max_id', first, 'step', step)
if description then redis.call('HSET', key, 'description', description) end
return 1
