//! A cluster client that follows redirections.

use redis::cluster::{ClusterClient, ClusterConnection};

use super::nodes::Cluster;
use crate::support::{Command, Reply, get_test_timeout, wait_until};

impl Cluster {
    pub fn connect(&self) -> Router {
        let urls =
            self.nodes().map(|node| format!("redis://127.0.0.1:{}/?protocol=resp3", node.port));
        let client = ClusterClient::builder(urls)
            .connection_timeout(get_test_timeout())
            .retries(3)
            .min_retry_wait(1)
            .max_retry_wait(2);
        Router(client.build().unwrap().get_connection().unwrap())
    }
}

/// The `redis` crate's cluster client.
pub struct Router(pub ClusterConnection);

impl Router {
    /// Returns `None` after a retryable error or a closed connection.
    pub fn try_call(&mut self, command: impl Into<Command>) -> Option<Reply> {
        const RETRYABLE_CODES: [&str; 6] =
            ["TRYAGAIN", "ASK", "MOVED", "CLUSTERDOWN", "READONLY", "UNBLOCKED"];
        let mut call = redis::Cmd::new();
        call.arg(command.into().0);
        match call.query::<redis::Value>(&mut self.0) {
            Ok(value) => Some(value.into()),
            Err(error) => {
                let code = error.code().filter(|code| !RETRYABLE_CODES.contains(code))?;
                Some(Reply::Error(format!("{code} {}", error.detail().unwrap_or_default())))
            }
        }
    }

    pub fn call(&mut self, command: impl Into<Command>) -> Reply {
        let (command, mut reply) = (command.into(), None);
        wait_until("the cluster answers", || {
            reply = self.try_call(&command);
            reply.is_some()
        });
        reply.unwrap()
    }
}
