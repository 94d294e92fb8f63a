-- Compares as text, because Lua's numbers round above 2^53.
local function at_most(a, b)
  return a:find('^%d+$') and (#a < #b or (#a == #b and a <= b))
end
