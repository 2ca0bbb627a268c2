<?php

// Checks a user in, makes up a missed day and shows the month, with phpredis.
//
// Usage: php checkin.php USER_ID MISSED_DATE

declare(strict_types=1);

// In a cluster a scheme and its keys share a hash tag, so users are spread over several schemes.
const SHARD_COUNT = 16;

function sendCommand(Redis|RedisCluster $redis, string $command, string $key, string|int ...$args): mixed
{
    // A cluster takes the key twice: the first one selects the node.
    $reply = $redis instanceof RedisCluster
        ? $redis->rawCommand($key, $command, $key, ...$args)
        : $redis->rawCommand($command, $key, ...$args);
    // phpredis throws for some errors, and for others only returns false.
    if ($reply === false) {
        throw new RedisException((string) $redis->getLastError());
    }
    return $reply;
}

/**
 * @param list<string|int> $reply A map, as phpredis reads it: name, value, name, value.
 * @return array<string, string|int>
 */
function parseMap(array $reply): array
{
    return array_column(array_chunk($reply, 2), 1, 0);
}

if ($argc !== 3 || !ctype_digit($argv[1])) {
    throw new InvalidArgumentException('usage: php checkin.php USER_ID MISSED_DATE');
}
[, $user, $missedDate] = $argv;
$host = getenv('REDIS_HOST') ?: '127.0.0.1';
$port = (int) (getenv('REDIS_PORT') ?: 6379);
if (getenv('REDIS_CLUSTER')) {
    $redis = new RedisCluster(null, ["$host:$port"]);
} else {
    $redis = new Redis();
    $redis->connect($host, $port);
}

// At deployment, not in each request. SIGN.DEFINE is idempotent.
for ($shard = 0; $shard < SHARD_COUNT; $shard++) {
    $tag = '{' . $shard . '}';
    $rules = ['MONTHLY', 'WITHIN', 7, 'CARDS', "cards:$tag:%u"];
    sendCommand($redis, 'SIGN.DEFINE', "checkin:$tag", "sign:$tag:%u:%Y%m", ...$rules);
}

$scheme = 'checkin:{' . (int) $user % SHARD_COUNT . '}';

$today = parseMap(sendCommand($redis, 'SIGN.IN', $scheme, 'USER', $user));
$status = $today['changed'] ? 'checked in' : 'already checked in';
echo "$status on {$today['date']}: streak {$today['streak']}\n";

try {
    $makeUp = parseMap(sendCommand($redis, 'SIGN.MAKEUP', $scheme, 'USER', $user, $missedDate));
    echo "signed {$makeUp['date']}: streak {$makeUp['previous']} -> {$makeUp['streak']}\n";
} catch (RedisException $error) {
    if (!str_starts_with($error->getMessage(), 'NOCARDS ')) {
        throw $error;
    }
    echo "no make-up cards left\n";
}

echo 'this month: ', sendCommand($redis, 'SIGN.CALENDAR', $scheme, 'USER', $user, 'AS', 'MARKS'), "\n";
