//! Extending every user's `KEEP` expiries for new rules, in steps.
//!
//! The pass runs before the rules are stored, so repeating an interrupted command runs it again.
//! Until then writes follow the old rules, and the pass revisits the users that they change.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};

use super::keep::{extend_to_streak_end, list_open_ended_bitmaps};
use crate::Engine;
use crate::calendar::{ServerClock, Span, Zone};
use crate::commands::context::{RequestContext, normalize_user_id};
use crate::error::Result;
use crate::host::{Host, KeyName, WriteHost, WriteOp};
use crate::keys::{BitmapSpec, KeyScanner, UserId};
use crate::parser::Options;
use crate::query::SkipPolicy;
use crate::scheme::Scheme;
use crate::streak::UserState;

const SCAN_COUNT: usize = 16;

/// The users that a pass has still to evaluate.
type DirtyUsers = RefCell<BTreeSet<UserId>>;

/// The running passes, each with the key of its scheme.
#[derive(Default)]
pub struct ExpiryPasses(RefCell<Vec<(KeyName, Weak<DirtyUsers>)>>);

impl ExpiryPasses {
    /// Marks the context's user as dirty in each running pass over the context's scheme.
    pub fn mark_user_dirty(&self, context: &RequestContext) {
        self.0.borrow_mut().retain(|(key, dirty_users)| {
            let Some(dirty_users) = dirty_users.upgrade() else { return false };
            if context.scheme.is_some_and(|scheme| scheme.key == *key) {
                dirty_users.borrow_mut().insert(context.id.clone());
            }
            true
        });
    }
}

pub struct ExpiryExtension {
    scheme: Rc<Scheme>,
    clock: Options,
    server_clock: ServerClock,
    /// The remaining scans. The last is in progress, at `cursor`.
    scans: Vec<KeyScanner>,
    cursor: u64,
    dirty_users: Rc<DirtyUsers>,
}

impl ExpiryExtension {
    /// Returns the pass for replacing `old` with `new`, or `None` if the change cannot make a
    /// streak outlive its keys. Of `call`, only `ON` and `AT` apply.
    pub fn new(
        old: Option<&Scheme>,
        new: &Rc<Scheme>,
        call: &Options,
        server_clock: ServerClock,
        engine: &Engine,
    ) -> Option<Self> {
        // The westernmost zone has the earliest date. So a streak that is live in any zone is live
        // there, or has a check-in after that date.
        let Options { on, at, .. } = *call;
        let clock = Options { on, at, tz: Some(Zone::WESTERNMOST), ..Options::default() };
        // A user with no signed key has no streak, so if that key is open-ended, one scan is
        // enough.
        let scan_count = if new.signed.layout.is_open_ended() { 1 } else { usize::MAX };
        let bitmaps =
            list_open_ended_bitmaps(&RequestContext::from_scheme(new, &clock, server_clock));
        let create_scanner =
            |bitmap: &BitmapSpec| KeyScanner::new(bitmap, Span::ALL, std::iter::empty());
        let scans: Vec<_> = bitmaps.take(scan_count).map(create_scanner).collect();
        if new.options.keep.is_none()
            || scans.is_empty()
            || old.is_some_and(|old| has_same_expiry_rules(old, new))
        {
            return None;
        }
        let dirty_users = Rc::default();
        engine.expiry_passes.0.borrow_mut().push((new.key.clone(), Rc::downgrade(&dirty_users)));
        Some(Self { scheme: new.clone(), clock, server_clock, scans, cursor: 0, dirty_users })
    }

    /// Returns whether every user's keys are extended. A later write can make that false, so the
    /// caller must store the rules in the same step, or call this again.
    pub fn step(&mut self, host: &mut dyn WriteHost) -> Result<bool> {
        // All dirty users are handled in this step. Each costs less than the write that marked
        // them.
        let mut ids = self.dirty_users.take();
        if let Some(scan) = self.scans.last() {
            let add_user = &mut |id: &[u8], _| _ = ids.insert(UserId::from_bytes(id));
            self.cursor = scan.scan_batch(host, self.cursor, SCAN_COUNT, add_user)?;
            self.scans.pop_if(|_| self.cursor == 0);
        }
        let mut write_ops = Vec::new();
        // A key whose id is invalid for the scheme belongs to none of its users.
        for id in ids.iter().filter_map(|id| normalize_user_id(&self.scheme, "USER", id).ok()) {
            SkipPolicy::Damaged.filter_error(self.extend_user(&id, host, &mut write_ops))?;
        }
        host.apply(&write_ops)?;
        Ok(self.scans.is_empty())
    }

    fn extend_user(
        &self,
        id: &UserId,
        host: &dyn Host,
        write_ops: &mut Vec<WriteOp>,
    ) -> Result<()> {
        let context = RequestContext {
            id,
            ..RequestContext::from_scheme(&self.scheme, &self.clock, self.server_clock)
        };
        let config = context.config();
        let today = config.resolve_unchecked_today(host, id)?;
        let mut user = UserState::load(&config, host, id, today)?;
        extend_to_streak_end(&context, host, &mut user, write_ops)
    }
}

/// Whether writes under `old` have already set every expiry that `new` needs.
fn has_same_expiry_rules(old: &Scheme, new: &Scheme) -> bool {
    fn get_expiry_rules(scheme: &Scheme) -> impl PartialEq {
        let Options { span, rest, work, goal, grace, week_start, day_start, .. } = &scheme.options;
        let Options { keep, frozen, freezes, made_up, also, settings, strict, .. } =
            &scheme.options;
        let bitmaps = (&scheme.signed, frozen, made_up, also);
        let rules = (span, rest, work, goal, grace, week_start, day_start, &scheme.changes);
        // `STRICT` disables the grace that `ALTER` sets.
        (keep.is_some(), bitmaps, freezes, settings, rules, strict)
    }
    get_expiry_rules(old) == get_expiry_rules(new)
}
