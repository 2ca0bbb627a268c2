//! A blocked query, and its state between slices.

use std::time::{Duration, Instant};

use sign_engine::commands;
use sign_engine::error::{Error, Result};
use sign_engine::host::{Job, Outcome, Reply};

use super::queue::Schedulable;
use crate::acl::{AclSnapshot, Caller};
use crate::api::{BlockedClient, Keyspace, ModuleString};
use crate::cluster::MigrationCheck;
use crate::host::{KeyGuard, RedisHost};
use crate::panics::catch_panic;
use crate::state::get_state;

/// Steps `job` until it replies or `deadline` has passed.
pub fn run_job(
    job: &mut dyn Job,
    host: &mut RedisHost,
    deadline: Option<Instant>,
) -> Result<Option<Reply>> {
    loop {
        host.prepare_step();
        let reply = job.step(&get_state().engine, host)?;
        if reply.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(reply);
        }
    }
}

/// A command and a copy of its arguments.
pub struct OwnedCall {
    command_index: usize,
    arguments: Vec<ModuleString>,
}

impl OwnedCall {
    pub fn new(command_index: usize, arguments: &[ModuleString]) -> Self {
        Self {
            command_index,
            arguments: arguments.iter().map(|arg| ModuleString::new(arg.as_bytes())).collect(),
        }
    }

    fn list_args(&self) -> Vec<&[u8]> {
        self.arguments.iter().map(ModuleString::as_bytes).collect()
    }

    /// Returns the argument by which a cluster routes the command.
    pub fn get_routing_key(&self) -> Option<&[u8]> {
        let key = self.arguments.get(commands::get_key_spec(self.command_index).position()?)?;
        (!commands::is_node_local(self.command_index, self.list_args())).then(|| key.as_bytes())
    }
}

/// What must not change between slices for the result to be complete.
pub struct ResumePreconditions {
    acl_snapshot: AclSnapshot,
    slots: MigrationCheck,
}

impl ResumePreconditions {
    pub fn new(host: &mut RedisHost, call: &OwnedCall, job: &dyn Job) -> Result<Self> {
        let slots = MigrationCheck::new(
            &mut host.guard.slots,
            call.get_routing_key(),
            job.scans_keyspace(),
        )?;
        Ok(Self { acl_snapshot: host.guard.get_permissions().take_snapshot(), slots })
    }
}

pub struct BlockedQuery {
    pub client: BlockedClient,
    call: OwnedCall,
    preconditions: ResumePreconditions,
    /// `None` while the query waits in a full tier. It then restarts from `call`.
    job: Option<Box<dyn Job>>,
    writes: bool,
    pub holds_buffers: bool,
    run_time: Duration,
    /// Once set, it is the reply at the query's next turn.
    pub abort_error: Option<Error>,
}

impl BlockedQuery {
    pub fn new(
        client: BlockedClient,
        call: OwnedCall,
        preconditions: ResumePreconditions,
        job: Box<dyn Job>,
    ) -> Self {
        let (writes, holds_buffers, run_time) = (job.writes(), job.holds_buffers(), Duration::ZERO);
        Self {
            client,
            call,
            preconditions,
            writes,
            holds_buffers,
            job: Some(job),
            run_time,
            abort_error: None,
        }
    }

    pub fn writes(&self) -> bool {
        self.writes
    }

    /// Runs the job until `deadline`, and returns the query if it is unfinished.
    pub fn run_slice(mut self, keyspace: Keyspace, deadline: Instant) -> Option<Self> {
        let (context, start_time) = (keyspace.context(), Instant::now());
        let caller = Caller::from_client_id(context, self.client.id)?;
        if let Some(error) = self.abort_error {
            send_final_reply(self.client, &Err(error));
            return None;
        }
        context.select_database(self.client.database);
        let Self { client, call, preconditions, job, .. } = &mut self;
        let run_checked = || {
            let mut guard = KeyGuard::for_resumed_slice(context, &call.arguments, caller);
            guard.get_permissions().check_unchanged(&preconditions.acl_snapshot)?;
            guard.reports_denial_as_revocation = !preconditions.acl_snapshot.is_known();
            preconditions.slots.resume(&mut guard.slots)?;

            let mut host = RedisHost::new(keyspace, guard);
            let reply = resume_job(job, call, &mut host, deadline)?;
            match reply {
                Some(_) => preconditions.slots.finish(&host.guard.slots)?,
                None => preconditions.slots.pause(&host.guard.slots),
            }
            Ok(reply)
        };
        let Some(result) = client.measure_time(|| catch_panic(run_checked)).transpose() else {
            self.run_time += start_time.elapsed();
            return Some(self);
        };
        send_final_reply(self.client, &result);
        None
    }
}

fn send_final_reply(client: BlockedClient, result: &Result<Reply>) {
    if result.is_err() {
        get_state().metrics.count_failed_query();
    }
    client.reply_and_unblock(result);
}

fn resume_job(
    current_job: &mut Option<Box<dyn Job>>,
    call: &OwnedCall,
    host: &mut RedisHost,
    deadline: Instant,
) -> Result<Option<Reply>> {
    let job = match current_job {
        Some(job) => job,
        None => {
            host.prepare_step();
            match commands::run_command(
                call.command_index,
                &call.list_args(),
                &get_state().engine,
                host,
            )? {
                Outcome::Reply(reply) => return Ok(Some(reply)),
                Outcome::Job(job) => current_job.insert(job),
            }
        }
    };
    run_job(&mut **job, host, Some(deadline))
}

impl Schedulable for BlockedQuery {
    fn run_time(&self) -> Duration {
        self.run_time
    }

    /// A write cannot be restarted, and uses little memory.
    fn counts_toward_concurrency_limit(&self) -> bool {
        self.holds_buffers && !self.writes
    }

    fn drop_job_state(&mut self) {
        self.job = None;
    }
}
