local key, now, first, step, description = KEYS[1], unpack(ARGV)
if redis.call('EXISTS', key) == 1 then
  -- WAIT confirms only this connection's writes, and the key may be another's that is unconfirmed.
  pcall(touch, key, now)
  return 0
end
set(key, 'max_id', first)
set(key, 'step', step)
if description then set(key, 'description', description) end
touch(key, now)
return 1
