local key, now, least, step = KEYS[1], unpack(ARGV)
local counter = read(key)[1]
if not counter then return read(key) end
if least ~= '' and (counter:find('^-') or at_most(counter, least)) then set(key, 'max_id', least) end
if step ~= '' then set(key, 'step', step) end
-- Even with no change, so that WAIT confirms the counter that is returned.
touch(key, now)
return read(key)
