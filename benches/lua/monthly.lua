-- The streak over month keys, as a plain EVALSHA script with one GET a key.
-- KEYS[1]: what precedes yyyyMM. ARGV: year, month, day, and the date if it is to check in first.
local call, format, prefix = redis.call, string.format, KEYS[1]
local year, month, days, date = ARGV[1] + 0, ARGV[2] + 0, ARGV[3] + 0, ARGV[4]
local key = format('%s%d', prefix, year * 100 + month)
local changed = date and 1 - call('SETBIT', key, format('%d', days - 1), '1')

---@type integer?
local streak
while true do
  local a, b, c, d = string.byte(call('GET', key) or '', 1, 4)
  local value = bit.rshift((a or 0) * 0x1000000 + (b or 0) * 0x10000 + (c or 0) * 0x100 + (d or 0), 32 - days)
  if not streak then
    streak = value % 2
    value, days = (value - streak) / 2, days - 1
  end
  if value < 2 ^ days - 1 then
    while value % 2 == 1 do streak, value = streak + 1, (value - 1) / 2 end
    break
  end
  streak = streak + days
  if month == 1 then year, month = year - 1, 12 else month = month - 1 end
  if month == 2 then
    days = year % 4 == 0 and (year % 100 > 0 or year % 400 == 0) and 29 or 28
  else
    days = 31 - (month - 1) % 7 % 2
  end
  key = format('%s%d', prefix, year * 100 + month)
end
return date and { 'changed', changed, 'date', date, 'streak', streak } or streak
