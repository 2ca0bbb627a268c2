//! Valkey 9.0.0 to 9.0.4 and 9.1.0 deliver a keyspace notification by selecting its database on the
//! executing client, and do not switch back. With any subscriber, `MOVE` and `COPY ... DB` therefore
//! leave the client in the destination database, and are replicated in it.
//!
//! As a workaround, the module's callback selects the original database again. For `MOVE`, that is
//! the database of the `move_from` event. `COPY` has no such event, so a command filter records the
//! database when the command is received.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::ffi::c_int;

use redis_module::raw::RedisModuleCommandFilterCtx;
use sign_engine::decimal::parse_digits;

use super::get_compat;
use crate::api::{ClientInfo, Context, FilteredCommand};
use crate::panics::catch_panic;
use crate::state::get_state;

#[derive(Default)]
struct ClientHistory {
    /// The database of the last `SELECT` in the current transaction or script.
    selected_database: Option<c_int>,
    /// The destination key and the origin database of each `COPY` that has not run yet.
    copies: VecDeque<(Vec<u8>, c_int)>,
}

#[derive(Default)]
pub struct DatabaseTracker {
    move_origin: Cell<c_int>,
    /// By client id.
    clients: RefCell<HashMap<u64, ClientHistory>>,
    /// The client that last sent a command that can run a script.
    script_caller_id: Cell<u64>,
}

/// The key in `clients` for the running script, whose own client cannot be looked up.
const SCRIPT_ID: u64 = 0;

/// The filter is registered at load, as a transaction can create the first index after a `COPY` has
/// been queued.
pub fn register_filter(context: Context) {
    // SAFETY: the module is loading, and the server removes the filter on unload.
    unsafe { api!(RedisModule_RegisterCommandFilter(context.as_ptr(), Some(on_command), 0)) };
}

unsafe extern "C" fn on_command(filter: *mut RedisModuleCommandFilterCtx) {
    let _ = catch_panic(|| {
        if let Some(tracker) = &get_compat().database_tracker {
            // SAFETY: the filter context is valid until this returns.
            tracker.record_command(unsafe { FilteredCommand::new(filter) });
        }
        Ok(())
    });
}

impl DatabaseTracker {
    fn record_command(&self, command: FilteredCommand) {
        let name = command.get_arg(0);
        let is_named = |other: &str| name.eq_ignore_ascii_case(other.as_bytes());
        if is_named("MULTI") {
            self.clients.borrow_mut().remove(&command.get_client_id());
        } else if ["EXEC", "EVAL", "EVALSHA", "FCALL"].into_iter().any(is_named) {
            self.script_caller_id.set(command.get_client_id());
            self.clients.borrow_mut().remove(&SCRIPT_ID);
        } else if is_named("SELECT") && command.count_args() == 2 {
            self.record_select(command.get_client_id(), command.get_arg(1));
        } else if is_named("COPY") && command.count_args() >= 3 {
            self.record_copy(command.get_client_id(), command.get_arg(2));
        }
    }

    fn record_select(&self, client_id: u64, argument: &[u8]) {
        let history_id = match ClientInfo::fetch(client_id) {
            Some(client) if !client.is_in_multi => return,
            Some(_) => client_id,
            None => SCRIPT_ID,
        };
        let database = parse_digits(argument).filter(|&it| it < get_state().database_count as u64);
        if let Some(database) = database {
            let mut clients = self.clients.borrow_mut();
            clients.entry(history_id).or_default().selected_database = Some(database as c_int);
        }
    }

    fn record_copy(&self, client_id: u64, destination_key: &[u8]) {
        let client = ClientInfo::fetch(client_id);
        let mut clients = self.clients.borrow_mut();
        let history = clients.entry(client.map_or(SCRIPT_ID, |_| client_id)).or_default();
        match client {
            Some(client) if client.is_in_multi => {}
            Some(_) => *history = ClientHistory::default(),
            None => history.copies.clear(),
        }
        let client = client.or_else(|| ClientInfo::fetch(self.script_caller_id.get()));
        let origin = history.selected_database.or(client.map(|client| client.database));
        history.copies.extend(origin.map(|origin| (destination_key.to_vec(), origin)));
    }

    /// Call this last in the notification of `event` for `key`.
    pub fn restore_database(&self, context: Context, event: &[u8], key: &[u8]) {
        match event {
            b"move_from" => self.move_origin.set(context.get_database()),
            b"move_to" => context.select_database(self.move_origin.get()),
            b"copy_to" => {
                if let Some(origin) = self.take_copy_origin(context.get_client_id(), key) {
                    context.select_database(origin);
                }
            }
            _ => {}
        }
    }

    fn take_copy_origin(&self, client_id: u64, key: &[u8]) -> Option<c_int> {
        let mut clients = self.clients.borrow_mut();
        let history_id = if clients.contains_key(&client_id) { client_id } else { SCRIPT_ID };
        let copies = &mut clients.get_mut(&history_id)?.copies;
        // An earlier `COPY` that copied nothing sent no notification.
        std::iter::from_fn(|| copies.pop_front()).find(|copy| copy.0 == key).map(|copy| copy.1)
    }

    pub fn remove_disconnected_clients(&self) {
        self.clients.borrow_mut().retain(|&id, _| ClientInfo::is_connected(id));
    }
}
