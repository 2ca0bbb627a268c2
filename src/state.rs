//! All state of the module, in one value that exists from load to unload.
//!
//! Only the main thread, or a thread that holds the server's global lock, enters the module, so
//! nothing is synchronized. But keyspace notifications and other modules can re-enter it during any
//! `RM_Call` or `RM_OpenKey`, so no `RefCell` may stay borrowed across one.

use std::cell::{RefCell, UnsafeCell};
use std::ffi::c_int;

use redis_module::raw;
use sign_engine::Engine;

use crate::acl::AclState;
use crate::api::{AvailableCommands, Context};
use crate::cluster::TrimTracker;
use crate::compat::Compat;
use crate::config::Config;
use crate::indexer::Indexer;
use crate::metrics::Metrics;
use crate::scheduler::Scheduler;
use crate::tzdata::Tzdata;

pub struct ModuleState {
    pub is_cluster: bool,
    pub database_count: c_int,
    pub compat: Compat,
    pub commands: AvailableCommands,
    pub config: Config,
    pub engine: Engine,
    pub acl: AclState,
    pub scheduler: Scheduler,
    pub indexer: Indexer,
    pub trims: TrimTracker,
    pub tzdata: RefCell<Tzdata>,
    pub metrics: Metrics,
}

struct StateCell(UnsafeCell<Option<ModuleState>>);

// SAFETY: the state is accessed only under the server's global lock.
unsafe impl Sync for StateCell {}

static STATE: StateCell = StateCell(UnsafeCell::new(None));

/// # Safety
/// No reference from [`get_state`] is in use.
pub unsafe fn create_state(context: Context) {
    let state = ModuleState {
        is_cluster: context.has_flag(raw::REDISMODULE_CTX_FLAGS_CLUSTER),
        database_count: context.count_databases(),
        compat: Compat::detect(),
        commands: AvailableCommands::default(),
        config: Config::default(),
        engine: Engine::default(),
        acl: AclState::new(),
        scheduler: Scheduler::default(),
        indexer: Indexer::default(),
        trims: TrimTracker::default(),
        tzdata: RefCell::default(),
        metrics: Metrics::default(),
    };
    // SAFETY: guaranteed by the caller.
    unsafe { *STATE.0.get() = Some(state) };
}

/// # Safety
/// No reference from [`get_state`] is in use.
pub unsafe fn destroy_state() {
    // SAFETY: guaranteed by the caller.
    drop(unsafe { (*STATE.0.get()).take() });
}

/// Returns `None` before the state is created and after it is destroyed.
pub fn try_get_state() -> Option<&'static ModuleState> {
    // SAFETY: the cell is written only while no reference is in use.
    unsafe { (*STATE.0.get()).as_ref() }
}

/// The reference must not be kept after the current callback returns.
pub fn get_state() -> &'static ModuleState {
    try_get_state().expect("the module is loaded")
}

pub fn is_cluster() -> bool {
    get_state().is_cluster
}
