//! The index of a scheme with a fixed hash tag, while its slot moves between shards.

use super::nodes::{Cluster, Shard, connect_readonly};
use crate::index::simulation::{Simulation, generate_fixture};
use crate::model::random::for_each_seed;
use crate::support::{Client, Server, wait_until};

fn connect_to_shard(shard: &Shard) -> (Client, Client) {
    (shard.primary.connect(), connect_readonly(&shard.replica))
}

#[test]
fn index_matches_scan_and_model_while_its_slot_moves() {
    let cluster = Cluster::start();
    for_each_seed(2, |rng| {
        let mut fixtures = std::iter::repeat_with(|| generate_fixture(rng));
        let app = fixtures.find(|app| !app.is_daily()).unwrap();
        let (primary, replica) = connect_to_shard(cluster.find_owner_and_next_shard("{t}").0);
        let simulation = &mut Simulation::start(rng, app, "{t}", primary, replica);
        // The third migration returns the slot to a node that has indexed it before.
        for migration_index in 0..4 {
            (0..10).for_each(|_| simulation.apply_random_change(rng));
            simulation.verify_queries(rng, 10);
            let target = cluster.find_owner_and_next_shard("{t}").1;
            let migration = cluster.plan_migration("{t}");
            let [mut old_owner, mut new_owner] =
                [migration.source, migration.target].map(Server::connect);
            if migration_index % 2 == 0 || !migration.try_migrate_atomically() {
                migration.start();
                let mut keys = migration.keys();
                rng.shuffle(&mut keys);
                for batch in keys.chunks(keys.len().div_ceil(4)) {
                    old_owner.call_ok(migration.build_migrate_command(batch));
                    simulation.verify_queries_during_migration(rng, &mut old_owner, &mut new_owner);
                }
                migration.finish();
            }
            simulation.verify_queries_during_migration(rng, &mut old_owner, &mut new_owner);
            cluster.wait_for_convergence();
            (simulation.primary, simulation.replica) = connect_to_shard(target);
            simulation.verify_queries(rng, 10);
            wait_until("the source has dropped its index", || {
                old_owner.get_info_field("sign", "sign_indexes_ready") == "0"
            });
        }
    });
    cluster.verify_keys();
}
