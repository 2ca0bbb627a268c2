-- The streak in one key, as a plain EVALSHA script. KEYS[1]: the bitmap. ARGV[1]: today's bit.
local byte = string.byte
local bitmap, at = redis.call('GET', KEYS[1]) or '', ARGV[1] + 0
local left = at % 8
local i = (at - left) / 8 + 1
local value = bit.rshift(byte(bitmap, i) or 0, 7 - left)
local streak = value % 2
value = (value - streak) / 2

if value == 2 ^ left - 1 then
  streak, i = streak + left, i - 1
  while i >= 4 and string.sub(bitmap, i - 3, i) == '\255\255\255\255' do streak, i = streak + 32, i - 4 end
  value = byte(bitmap, i) or 0
  while value == 255 do
    streak, i = streak + 8, i - 1
    value = byte(bitmap, i) or 0
  end
end
while value % 2 == 1 do streak, value = streak + 1, (value - 1) / 2 end
return streak
