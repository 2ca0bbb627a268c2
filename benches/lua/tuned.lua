#!lua name=tuned
-- monthly.lua, tuned: a function that keeps its calendar between calls, and reads many keys at a time.
-- Key: what precedes yyyyMM. Arguments: year * 12 + month - 1, day, and the date if it is to check in.

-- Number conversions call strtod or snprintf, which cost more than a table lookup.
local numbers, offsets, months = {}, {}, {}

local function parse_number(text)
  numbers[text] = tonumber(text)
  return numbers[text]
end

local function cache_month(index)
  local year, name = math.floor(index / 12), index % 12 + 1
  local leap = year % 4 == 0 and (year % 100 > 0 or year % 400 == 0)
  local days = name == 2 and (leap and 29 or 28) or 31 - (name - 1) % 7 % 2
  local full = '\255\255\255' .. string.char(256 - 2 ^ (32 - days))
  months[index] = { suffix = tostring(year * 100 + name), days = days, full = full }
  return months[index]
end

-- Returns the length of the run that ends on day `days` of the month, and 1 if the next day is
-- signed.
local function count_run(bitmap, days)
  local a, b, c, d = string.byte(bitmap or '', 1, 4)
  local value = bit.rshift((a or 0) * 0x1000000 + (b or 0) * 0x10000 + (c or 0) * 0x100 + (d or 0), 31 - days)
  local length, after = 0, value % 2
  value = (value - after) / 2
  while value % 16 == 15 do length, value = length + 4, (value - 15) / 16 end
  while value % 2 == 1 do length, value = length + 1, (value - 1) / 2 end
  return length, after
end

local function count_run_before(prefix, index)
  -- Most streaks end in the next key, so it is read alone.
  local length, values = 0, { redis.call('GET', prefix .. (months[index] or cache_month(index)).suffix) }
  while true do
    for i = 1, #values do
      local this = months[index]
      if values[i] ~= this.full then return length + count_run(values[i], this.days) end
      length, index = length + this.days, index - 1
    end
    local keys = {}
    for i = 0, length < 365 and 11 or 23 do
      keys[i + 1] = prefix .. (months[index - i] or cache_month(index - i)).suffix
    end
    values = redis.call('MGET', unpack(keys))
  end
end

redis.register_function('tuned', function(keys, args)
  local index, past = numbers[args[1]] or parse_number(args[1]), (numbers[args[2]] or parse_number(args[2])) - 1
  local key = keys[1] .. (months[index] or cache_month(index)).suffix
  local length, signed = count_run(redis.call('GET', key), past)
  if length == past then length = length + count_run_before(keys[1], index - 1) end
  if not args[3] then return length + signed end
  if signed == 0 then
    offsets[past] = offsets[past] or tostring(past)
    redis.call('SETBIT', key, offsets[past], '1')
  end
  return { 'changed', 1 - signed, 'date', args[3], 'streak', length + 1 }
end)
