-- The plain SETBIT and GETBIT reference for run.sh. It does not use the module.
-- ARGV: "load" or "count", first_user, last_user, then a key and an offset per day, newest first.
-- In a key or an offset, %d is replaced by the user id.

---@type string, integer, integer
local action, first_user, last_user = ARGV[1], math.floor(ARGV[2]), math.floor(ARGV[3])
local day_count = (#ARGV - 3) / 2

---@param user integer
---@param days_ago integer days before today
---@return string key, string offset
local function locate_bit(user, days_ago)
  return ARGV[4 + 2 * days_ago]:format(user), ARGV[5 + 2 * days_ago]:format(user)
end

-- Writes a streak, usually short and rarely a full year, and earlier days at a random density.
---@param user integer
local function write_history(user)
  local streak, check_in_probability = day_count * math.random() ^ 3, math.random()
  for days_ago = 0, day_count - 1 do
    if (days_ago > 0 and days_ago <= streak + 0.5) or math.random() < check_in_probability then
      local key, offset = locate_bit(user, days_ago)
      redis.call("SETBIT", key, offset, "1")
    end
  end
end

---@param user integer
---@return integer
local function count_streak(user)
  local streak = 0
  for days_ago = 0, day_count - 1 do
    if redis.call("GETBIT", locate_bit(user, days_ago)) == 1 then
      streak = streak + 1
    elseif days_ago > 0 then
      break
    end
  end
  return streak
end

local process_user = ({ load = write_history, count = count_streak })[action]
local replies = {}
math.randomseed(first_user)
for user = first_user, last_user do
  replies[#replies + 1] = process_user(user)
end
return replies
