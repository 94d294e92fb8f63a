-- Numbers stay strings here, because Lua's own round above 2^53.
local key, action, now, a, b, c = KEYS[1], unpack(ARGV)

local function read()
  return redis.call('HMGET', key, 'max_id', 'step', 'description')
end

local function write(...)
  redis.call('HSET', key, 'update_time', now, ...)
end

local function at_most(left, right)
  return left:find('^%d+$') and (#left < #right or (#left == #right and left <= right))
end

local before = read()
local counter = before[1]
if action == 'reserve' and counter and at_most(counter, b) then
  redis.call('HINCRBY', key, 'max_id', a)
  write()
  return { 1, before }
elseif action == 'create' and redis.call('EXISTS', key) == 0 then
  write('max_id', a, 'step', b)
  if c then write('description', c) end
  return { 1, before }
elseif action == 'update' and counter then
  if a ~= '' and (counter:find('^-') or at_most(counter, a)) then write('max_id', a) end
  if b ~= '' then write('step', b) end
  return { 1, read() }
end
return { 0, before }
