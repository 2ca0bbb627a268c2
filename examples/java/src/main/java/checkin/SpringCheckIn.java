package checkin;

import org.springframework.dao.DataAccessException;

/** Checks a user in, makes up a missed day and shows the month, with Spring Data Redis. */
public record SpringCheckIn(SpringSign sign) {
  /** In a cluster a scheme and its keys share a hash tag, so users are spread over several. */
  private static final int SHARD_COUNT = 16;

  /** Run at start-up: SIGN.DEFINE is idempotent. */
  private void defineSchemes() {
    for (int shard = 0; shard < SHARD_COUNT; shard++) {
      String tag = "{" + shard + "}";
      Object[] definition = {
        "sign:" + tag + ":%u:%Y%m", "MONTHLY", "WITHIN", 7, "CARDS", "cards:" + tag + ":%u"
      };
      sign.sendForString("SIGN.DEFINE", "checkin:" + tag, definition);
    }
  }

  private void runCheckIn(long user, String missedDate) {
    String scheme = "checkin:{" + user % SHARD_COUNT + "}";

    var today = sign.sendForMap("SIGN.IN", scheme, "USER", user);
    String status = today.get("changed").equals(1L) ? "checked in" : "already checked in";
    System.out.printf("%s on %s: streak %d%n", status, today.get("date"), today.get("streak"));

    try {
      var makeUp = sign.sendForMap("SIGN.MAKEUP", scheme, "USER", user, missedDate);
      System.out.printf(
          "signed %s: streak %d -> %d%n",
          makeUp.get("date"), makeUp.get("previous"), makeUp.get("streak"));
    } catch (DataAccessException error) {
      // Spring's own message is "Error in execution"; the server's is on the cause.
      if (!error.getMostSpecificCause().getMessage().startsWith("NOCARDS ")) {
        throw error;
      }
      IO.println("no make-up cards left");
    }

    String marks = sign.sendForString("SIGN.CALENDAR", scheme, "USER", user, "AS", "MARKS");
    IO.println("this month: " + marks);
  }

  /** Takes USER_ID and MISSED_DATE. */
  static void main(String[] args) {
    var factory = SpringSign.connect();
    try {
      var app = new SpringCheckIn(new SpringSign(factory));
      app.defineSchemes();
      app.runCheckIn(Long.parseLong(args[0]), args[1]);
    } finally {
      factory.destroy();
    }
  }
}
