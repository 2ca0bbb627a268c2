package checkin;

import java.util.Map;
import java.util.Set;
import redis.clients.jedis.Builder;
import redis.clients.jedis.BuilderFactory;
import redis.clients.jedis.CommandArguments;
import redis.clients.jedis.CommandObject;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.exceptions.JedisDataException;
import redis.clients.jedis.util.SafeEncoder;

/** Checks a user in, makes up a missed day and shows the month, with Jedis. */
public record JedisCheckIn(UnifiedJedis jedis) {
  /** In a cluster a scheme and its keys share a hash tag, so users are spread over several. */
  private static final int SHARD_COUNT = 16;

  /** Reads a map in RESP2 and RESP3 alike, with text as String and integers as Long. */
  private static final Builder<Map<String, Object>> MAP = BuilderFactory.ENCODED_OBJECT_MAP;

  private <T> T sendCommand(Builder<T> builder, String command, String key, Object... options) {
    // key(), not add(): a cluster client routes by this argument.
    var args =
        new CommandArguments(() -> SafeEncoder.encode(command)).key(key).addObjects(options);
    return jedis.executeCommand(new CommandObject<>(args, builder));
  }

  /** Run at start-up: SIGN.DEFINE is idempotent. */
  private void defineSchemes() {
    for (int shard = 0; shard < SHARD_COUNT; shard++) {
      String tag = "{" + shard + "}";
      Object[] definition = {
        "sign:" + tag + ":%u:%Y%m", "MONTHLY", "WITHIN", 7, "CARDS", "cards:" + tag + ":%u"
      };
      sendCommand(BuilderFactory.STRING, "SIGN.DEFINE", "checkin:" + tag, definition);
    }
  }

  private void runCheckIn(long user, String missedDate) {
    String scheme = "checkin:{" + user % SHARD_COUNT + "}";

    var today = sendCommand(MAP, "SIGN.IN", scheme, "USER", user);
    String status = today.get("changed").equals(1L) ? "checked in" : "already checked in";
    System.out.printf("%s on %s: streak %d%n", status, today.get("date"), today.get("streak"));

    try {
      var makeUp = sendCommand(MAP, "SIGN.MAKEUP", scheme, "USER", user, missedDate);
      System.out.printf(
          "signed %s: streak %d -> %d%n",
          makeUp.get("date"), makeUp.get("previous"), makeUp.get("streak"));
    } catch (JedisDataException error) {
      if (!error.getMessage().startsWith("NOCARDS ")) {
        throw error;
      }
      IO.println("no make-up cards left");
    }

    String marks =
        sendCommand(BuilderFactory.STRING, "SIGN.CALENDAR", scheme, "USER", user, "AS", "MARKS");
    IO.println("this month: " + marks);
  }

  /** Takes USER_ID and MISSED_DATE. */
  static void main(String[] args) {
    var env = System.getenv();
    var server =
        new HostAndPort(
            env.getOrDefault("REDIS_HOST", "127.0.0.1"),
            Integer.parseInt(env.getOrDefault("REDIS_PORT", "6379")));
    try (UnifiedJedis jedis =
        env.containsKey("REDIS_CLUSTER")
            ? RedisClusterClient.create(Set.of(server))
            : RedisClient.create(server)) {
      var app = new JedisCheckIn(jedis);
      app.defineSchemes();
      app.runCheckIn(Long.parseLong(args[0]), args[1]);
    }
  }
}
