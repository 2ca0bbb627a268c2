package checkin;

import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.data.redis.serializer.RedisSerializer;

/**
 * Works on the keys of a RedisTemplate that has its default serialiser, which puts a header and the
 * name's length before each key. A pattern goes through that serialiser too.
 */
public record SpringDefaultKeys(RedisTemplate<String, Object> template, SpringSign sign) {
  @SuppressWarnings("unchecked") // The template does not keep its serialiser's type.
  private byte[] serializeKey(String name) {
    return ((RedisSerializer<String>) template.getKeySerializer()).serialize(name);
  }

  private void runCheckIn(String user) {
    var bits = template.opsForValue();
    // The application's own code signed 28 February.
    bits.setBit("sign:" + user + ":202602", 27, true);

    byte[] pattern = serializeKey("sign:" + user + ":%Y%m");
    var first = sign.sendForMap("SIGN.IN", pattern, "MONTHLY", "ON", "2026-03-01");
    var second = sign.sendForMap("SIGN.IN", "checkin", "USER", user, "ON", "2026-03-02");

    String marchKey = "sign:" + user + ":202603";
    System.out.printf(
        "%s: streak %d, then %d; the template reads %b, %b%n",
        user,
        first.get("streak"),
        second.get("streak"),
        bits.getBit(marchKey, 0),
        bits.getBit(marchKey, 1));
  }

  private void checkInAndRank(String[] users) {
    byte[] pattern = serializeKey("sign:%u:%Y%m");
    sign.sendForString("SIGN.DEFINE", "checkin", pattern, "MONTHLY");
    for (String user : users) {
      runCheckIn(user);
    }
    IO.println(sign.sendForList("SIGN.TOP", pattern, "MONTHLY", "ON", "2026-03-02"));
    IO.println(sign.sendForList("SIGN.TOP", "checkin", "ON", "2026-03-02"));
  }

  /** Takes user ids. */
  static void main(String[] args) {
    var factory = SpringSign.connect();
    try {
      var template = new RedisTemplate<String, Object>();
      template.setConnectionFactory(factory);
      template.afterPropertiesSet();
      new SpringDefaultKeys(template, new SpringSign(factory)).checkInAndRank(args);
    } finally {
      factory.destroy();
    }
  }
}
