local key, now, size, floor, highest = KEYS[1], unpack(ARGV)
local counter, step = unpack(read(key))
local fits = counter and at_most(floor, counter) and at_most(counter, highest)
if not fits then return { 0, counter, step } end
add(key, size)
touch(key, now)
return { 1, counter, step }
