-- The last argument lists the histories that the client has accepted. Under any other, the reply is nil.
local accepted = table.remove(ARGV)
local info = redis.pcall('INFO', 'replication')
local history = type(info) == 'string' and info:match('master_replid:(%x+)')
if history and not accepted:find(history, 1, true) then return false end
