package checkin;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.ArrayOutput;
import io.lettuce.core.output.CommandOutput;
import io.lettuce.core.output.GenericMapOutput;
import io.lettuce.core.output.ValueOutput;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.springframework.data.redis.connection.RedisClusterConfiguration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnection;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;

/**
 * Sends the module's commands through Spring Data Redis. The plain RedisConnection.execute decodes
 * an unknown command's reply as a string and fails on integers, so each method sets an output type.
 */
public record SpringSign(RedisConnectionFactory factory) {
  String sendForString(String command, Object key, Object... options) {
    return sendCommand(new ValueOutput<>(StringCodec.UTF8), command, key, options);
  }

  Map<String, Object> sendForMap(String command, Object key, Object... options) {
    return sendCommand(new GenericMapOutput<>(StringCodec.UTF8), command, key, options);
  }

  List<Object> sendForList(String command, Object key, Object... options) {
    return sendCommand(new ArrayOutput<>(StringCodec.UTF8), command, key, options);
  }

  @SuppressWarnings("unchecked") // execute returns what the output has read, as an Object.
  private <T> T sendCommand(
      CommandOutput<?, ?, T> output, String command, Object key, Object[] options) {
    byte[][] args =
        Stream.concat(Stream.of(key), Arrays.stream(options))
            .map(arg -> arg instanceof byte[] bytes ? bytes : arg.toString().getBytes(UTF_8))
            .toArray(byte[][]::new);
    try (var connection = (LettuceConnection) factory.getConnection()) {
      return (T) connection.execute(command, output, args);
    }
  }

  /** Under Spring Boot, inject the factory instead. */
  static LettuceConnectionFactory connect() {
    var env = System.getenv();
    String host = env.getOrDefault("REDIS_HOST", "127.0.0.1");
    int port = Integer.parseInt(env.getOrDefault("REDIS_PORT", "6379"));
    var factory =
        env.containsKey("REDIS_CLUSTER")
            ? new LettuceConnectionFactory(new RedisClusterConfiguration().clusterNode(host, port))
            : new LettuceConnectionFactory(host, port);
    factory.start();
    return factory;
  }
}
