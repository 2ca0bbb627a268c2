// Checkin checks a user in, makes up a missed day and shows the month, with go-redis.
//
// Usage: go run . USER_ID MISSED_DATE
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// In a cluster a scheme and its keys share a hash tag, so users are spread over several schemes.
const shardCount = 16

// sendMapCommand sends a command that replies with a map. Unlike Do, it reads RESP2 and RESP3 alike.
func sendMapCommand(ctx context.Context, client redis.UniversalClient, args ...any) (map[string]any, error) {
	cmd := redis.NewMapStringInterfaceCmd(ctx, args...)
	_ = client.Process(ctx, cmd) // Result returns the same error.
	return cmd.Result()
}

// defineSchemes runs at start-up: SIGN.DEFINE is idempotent.
func defineSchemes(ctx context.Context, client redis.UniversalClient) error {
	for shard := range shardCount {
		tag := fmt.Sprintf("{%d}", shard)
		err := client.Do(ctx, "SIGN.DEFINE", "checkin:"+tag, "sign:"+tag+":%u:%Y%m", "MONTHLY",
			"WITHIN", 7, "CARDS", "cards:"+tag+":%u").Err()
		if err != nil {
			return err
		}
	}
	return nil
}

func runCheckIn(ctx context.Context, client redis.UniversalClient, user uint64, missedDate string) error {
	scheme := fmt.Sprintf("checkin:{%d}", user%shardCount)

	today, err := sendMapCommand(ctx, client, "SIGN.IN", scheme, "USER", user)
	if err != nil {
		return err
	}
	status := "already checked in"
	if today["changed"] == int64(1) {
		status = "checked in"
	}
	fmt.Printf("%s on %s: streak %d\n", status, today["date"], today["streak"])

	makeUp, err := sendMapCommand(ctx, client, "SIGN.MAKEUP", scheme, "USER", user, missedDate)
	switch {
	case redis.HasErrorPrefix(err, "NOCARDS "):
		fmt.Println("no make-up cards left")
	case err != nil:
		return err
	default:
		fmt.Printf("signed %s: streak %d -> %d\n", makeUp["date"], makeUp["previous"], makeUp["streak"])
	}

	marks, err := client.Do(ctx, "SIGN.CALENDAR", scheme, "USER", user, "AS", "MARKS").Text()
	if err != nil {
		return err
	}
	fmt.Println("this month:", marks)
	return nil
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: checkin USER_ID MISSED_DATE")
	}
	user, err := strconv.ParseUint(os.Args[1], 10, 64)
	if err != nil {
		log.Fatal(err)
	}
	host := cmp.Or(os.Getenv("REDIS_HOST"), "127.0.0.1")
	port := cmp.Or(os.Getenv("REDIS_PORT"), "6379")
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs:         []string{net.JoinHostPort(host, port)},
		IsClusterMode: os.Getenv("REDIS_CLUSTER") != "",
	})
	defer client.Close()
	ctx := context.Background()
	if err := defineSchemes(ctx, client); err != nil {
		log.Fatal(err)
	}
	if err := runCheckIn(ctx, client, user, os.Args[2]); err != nil {
		log.Fatal(err)
	}
}
