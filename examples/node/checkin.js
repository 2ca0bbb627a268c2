// Checks a user in, makes up a missed day and shows the month, with node-redis.
//
// Usage: node checkin.js USER_ID MISSED_DATE

import process from "node:process";
import { createClient, createCluster, ErrorReply } from "redis";

/** @typedef {{ changed: number, date: string, streak: number }} CheckIn */
/** @typedef {CheckIn & { previous: number }} MakeUp */

if (process.argv.length !== 4) throw new Error("usage: node checkin.js USER_ID MISSED_DATE");
const [user, missedDate] = process.argv.slice(2);
const { REDIS_HOST = "127.0.0.1", REDIS_PORT = "6379", REDIS_CLUSTER } = process.env;
const url = `redis://${REDIS_HOST}:${REDIS_PORT}`;

// With RESP 3, a map arrives as an object.
const client = REDIS_CLUSTER
  ? createCluster({ rootNodes: [{ url }], RESP: 3 })
  : createClient({ url, RESP: 3 });

/**
 * @template Reply
 * @param {string[]} args The command, its key, then the other arguments.
 * @returns {Promise<Reply>}
 */
function sendCommand(...args) {
  return "masters" in client ? client.sendCommand(args[1], false, args) : client.sendCommand(args);
}

// In a cluster a scheme and its keys share a hash tag, so users are spread over several schemes.
const SHARD_COUNT = 16n;
const scheme = `checkin:{${BigInt(user) % SHARD_COUNT}}`;

await client.connect();
try {
  // At start-up: SIGN.DEFINE is idempotent.
  for (let shard = 0; shard < SHARD_COUNT; shard++) {
    const rules = ["MONTHLY", "WITHIN", "7", "CARDS", `cards:{${shard}}:%u`];
    await sendCommand("SIGN.DEFINE", `checkin:{${shard}}`, `sign:{${shard}}:%u:%Y%m`, ...rules);
  }

  /** @type {CheckIn} */
  const today = await sendCommand("SIGN.IN", scheme, "USER", user);
  const status = today.changed ? "checked in" : "already checked in";
  console.log(`${status} on ${today.date}: streak ${today.streak}`);

  try {
    /** @type {MakeUp} */
    const makeUp = await sendCommand("SIGN.MAKEUP", scheme, "USER", user, missedDate);
    console.log(`signed ${makeUp.date}: streak ${makeUp.previous} -> ${makeUp.streak}`);
  } catch (error) {
    if (!(error instanceof ErrorReply && error.message.startsWith("NOCARDS "))) throw error;
    console.log("no make-up cards left");
  }

  const marks = await sendCommand("SIGN.CALENDAR", scheme, "USER", user, "AS", "MARKS");
  console.log("this month:", marks);
} finally {
  await client.close();
}
