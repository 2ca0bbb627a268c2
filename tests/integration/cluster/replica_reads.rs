//! A cluster's replica reads bitmaps in later slices, where no client has sent `READONLY`.

use super::nodes::{Cluster, connect_readonly};
use crate::fixture::*;

#[test]
fn later_slices_on_a_replica_give_the_same_replies_as_the_primary() {
    let cluster = Cluster::start();
    let shard = cluster.find_owner_and_next_shard("{t}").0;
    let mut primary = shard.primary.connect();
    primary.pipeline((0..3000).map(|id| format!("SETBIT {{t}}:member:{id}:2150 99 1")));
    primary.pipeline((1..=9).map(|day| format!("SETBIT {{t}}:large:2150040{day} 4000000 1")));
    cluster.wait_for_convergence();
    let mut replica = connect_readonly(&shard.replica);
    replica.assert_reply("SIGN.ACTIVE {t}:large:%Y%m%d DAILY IN 2150-04 MIN 9", 1);
    replica.assert_reply("SIGN.ACTIVE {t}:member:%u:%Y YEARLY IN 2150-04", 3000);
    replica.assert_reply(LONG_QUERIES[3], primary.call_ok(LONG_QUERIES[3]));
    // Redirection is on again.
    shard.replica.connect().assert_error("GETBIT {t}:member:1:2150 99", "MOVED");
}
