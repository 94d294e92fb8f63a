local key, now, least, step = KEYS[1], unpack(ARGV)
local counter, old_step = unpack(read(key))
if not (counter or old_step) then return read(key) end
local is_broken = not counter or counter:find('^-')
if least ~= '' and (is_broken or at_most(counter, least)) then set(key, 'max_id', least) end
if step ~= '' then set(key, 'step', step) end
-- Even with no change, so that WAIT confirms the counter that is returned, and a server that is
-- full or read-only refuses.
touch(key, now)
return read(key)
