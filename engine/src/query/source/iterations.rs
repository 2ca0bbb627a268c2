//! The state that a paged scan keeps between its pages.
//!
//! No stateless cursor can both yield each user once and miss none, because a user has several keys
//! and a write can add one behind the cursor. So an iteration keeps its `IdScanner`, and the ids
//! of its latest pages for a client that repeats one.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::quality::RandomState;

use super::Cursor;
use super::id_scanner::{FoundUser, IdScanner, MAX_SCAN_COUNT};
use crate::error::Result;
use crate::host::Host;
use crate::query::plan::PageRequest;

const MAX_ITERATIONS: usize = 1024;
const IDLE_TIMEOUT_MILLIS: i64 = 15 * 60_000;
/// A finished iteration is kept only for a client that repeats its last page.
const FINISHED_TIMEOUT_MILLIS: i64 = 60_000;
/// Pages before the last two are dropped once the retained pages exceed either limit.
const MAX_RETAINED_IDS: usize = 1024;
const MAX_RETAINED_PAGES: usize = 256;

/// Identifies what an iteration enumerates. A cursor is valid only for the same scope.
#[derive(PartialEq)]
pub struct IterationScope {
    pub database: u32,
    /// The pattern or key of each driving input.
    pub patterns: Vec<Vec<u8>>,
}

struct Iteration {
    scope: IterationScope,
    scanner: IdScanner,
    /// The latest complete pages. The first of them has the number `first_page`.
    pages: VecDeque<Vec<FoundUser>>,
    first_page: u32,
    /// The users of the page that is being scanned.
    open_page: Vec<FoundUser>,
    expires_at_millis: i64,
}

#[derive(Default)]
pub struct IterationTable {
    iterations: RefCell<HashMap<u32, Rc<RefCell<Iteration>>>>,
}

impl IterationTable {
    /// Drops the iterations that have timed out, and the large ones if `maxmemory` is reached.
    pub fn remove_expired(&self, host: &dyn Host) {
        if self.iterations.borrow().is_empty() {
            return;
        }
        let (now, is_full) = (host.now_millis(), host.get_memory_headroom() == 0);
        self.remove_if(|it| it.expires_at_millis <= now || is_full && it.scanner.is_large());
    }

    /// Drops the iterations of a database whose keyspace has been replaced.
    pub fn reset_database(&self, database: u32) {
        self.remove_if(|iteration| iteration.scope.database == database);
    }

    fn remove_if(&self, predicate: impl Fn(&Iteration) -> bool) {
        self.iterations.borrow_mut().retain(|_, iteration| !predicate(&iteration.borrow()));
    }

    /// Returns the new iteration's id. A full table drops the iteration that expires first.
    fn insert(&self, iteration: &Rc<RefCell<Iteration>>) -> u32 {
        let mut iterations = self.iterations.borrow_mut();
        if iterations.len() >= MAX_ITERATIONS {
            let victim = iterations.iter().min_by_key(|(_, it)| it.borrow().expires_at_millis);
            victim.map(|(&id, _)| id).and_then(|id| iterations.remove(&id));
        }
        // A random id keeps a cursor from another server, or from before a restart, from matching.
        let random = RandomState::default();
        let mut ids = (0u64..).map(|attempt| random.hash_one(attempt) as u32 & Cursor::OWNER_MASK);
        let id = ids.find(|id| !iterations.contains_key(id)).unwrap_or_default();
        iterations.insert(id, Rc::clone(iteration));
        id
    }
}

/// Reads one page of an iteration.
pub struct PageReader {
    table: Rc<IterationTable>,
    iteration: Rc<RefCell<Iteration>>,
    /// `None` until the iteration is in the table. One that fits in a single page never is.
    id: Option<u32>,
    page: u32,
    remaining_scan_count: usize,
    pub next_cursor: Cursor,
}

impl PageReader {
    /// `scanner` is used only if `cursor` starts a new iteration.
    pub fn open(
        table: &Rc<IterationTable>,
        scope: IterationScope,
        scanner: IdScanner,
        request: PageRequest,
        cursor: Cursor,
    ) -> Result<Self> {
        let (iteration, id, page) = match cursor {
            Cursor::Start => {
                let (pages, open_page) = Default::default();
                let iteration = Iteration {
                    scope,
                    scanner,
                    pages,
                    first_page: 0,
                    open_page,
                    expires_at_millis: 0,
                };
                (Rc::new(RefCell::new(iteration)), None, 0)
            }
            Cursor::Iteration { id, page } => {
                let iteration = table.iterations.borrow().get(&id).cloned();
                let iteration = iteration.filter(|iteration| iteration.borrow().scope == scope);
                (iteration.ok_or_else(|| cursor.to_unknown_error())?, Some(id), page)
            }
            _ => return Err(cursor.to_unknown_error()),
        };
        let (table, remaining_scan_count) = (Rc::clone(table), request.count);
        Ok(Self { table, iteration, id, page, remaining_scan_count, next_cursor: cursor })
    }

    /// Does one step of scanning. The last step returns the page's users.
    pub fn read_page(&mut self, host: &mut dyn Host) -> Result<Option<Vec<FoundUser>>> {
        let mut guard = self.iteration.borrow_mut();
        let iteration = &mut *guard;
        let position = self.page.wrapping_sub(iteration.first_page) as usize;
        if position == iteration.pages.len() && !iteration.scanner.is_finished() {
            let count = self.remaining_scan_count.min(MAX_SCAN_COUNT);
            iteration.scanner.scan_batch(host, count, &mut iteration.open_page)?;
            self.remaining_scan_count -= count;
            if self.remaining_scan_count > 0 && !iteration.scanner.is_finished() {
                return Ok(None);
            }
            iteration.pages.push_back(std::mem::take(&mut iteration.open_page));
        }
        let users = iteration.pages.get(position).cloned();
        let users = users.ok_or_else(|| self.next_cursor.to_unknown_error())?;
        let is_last = iteration.scanner.is_finished() && position + 1 == iteration.pages.len();
        let timeout = if is_last { FINISHED_TIMEOUT_MILLIS } else { IDLE_TIMEOUT_MILLIS };
        iteration.expires_at_millis = host.now_millis() + timeout;
        iteration.drop_old_pages();
        drop(guard);

        self.next_cursor = if is_last {
            Cursor::Start
        } else {
            let id = self.id.unwrap_or_else(|| self.table.insert(&self.iteration));
            Cursor::Iteration { id, page: self.page.wrapping_add(1) }
        };
        Ok(Some(users))
    }
}

impl Iteration {
    fn drop_old_pages(&mut self) {
        let mut id_count: usize = self.pages.iter().map(Vec::len).sum();
        while self.pages.len() > 2
            && (id_count > MAX_RETAINED_IDS || self.pages.len() > MAX_RETAINED_PAGES)
            && let Some(page) = self.pages.pop_front()
        {
            id_count -= page.len();
            self.first_page = self.first_page.wrapping_add(1);
        }
    }
}
