// Webhook delivers a purchased freeze and checks the buyer in. Both are safe to repeat, so
// go-redis keeps its default retries.
//
// Usage: go run ./webhook SCHEME USER_ID ORDER_ID
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"os"

	"github.com/redis/go-redis/v9"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: webhook SCHEME USER_ID ORDER_ID")
	}
	user, order := os.Args[1]+"@{"+os.Args[2]+"}", os.Args[3]
	host := cmp.Or(os.Getenv("REDIS_HOST"), "127.0.0.1")
	port := cmp.Or(os.Getenv("REDIS_PORT"), "6379")
	client := redis.NewClient(&redis.Options{Addr: net.JoinHostPort(host, port)})
	defer client.Close()

	ctx := context.Background()
	grant := redis.NewMapStringInterfaceCmd(ctx, "SIGN.GRANT", user, 1, "ONCE", "once:grant:"+order)
	checkIn := redis.NewMapStringInterfaceCmd(ctx, "SIGN.IN", user, "ONCE", "once:in:"+order)
	for _, cmd := range []redis.Cmder{grant, checkIn} {
		if err := client.Process(ctx, cmd); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("freezes %d, changed %d\n", grant.Val()["freezes"], checkIn.Val()["changed"])
}
