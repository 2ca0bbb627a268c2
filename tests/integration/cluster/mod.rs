//! Redis Cluster: routing, hash tags, slot migration and failover.

mod all_users;
mod counts;
mod faults;
mod index;
mod migrating_slot;
mod migration;
mod migration_during_query;
mod nodes;
mod replica_reads;
mod router;
mod routing;
mod schemes;

pub use nodes::{start_single_node_cluster, start_single_node_cluster_with};
