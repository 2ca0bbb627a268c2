//! The request context, which gives handlers one view of a call with or without a scheme.

use std::rc::Rc;

use chrono::Weekday;

use crate::Engine;
use crate::calendar::{Clock, Day, ServerClock, Span, SpanSpec};
use crate::error::Result;
use crate::host::Host;
use crate::keys::{BitmapSpec, Pattern, UserId};
use crate::parser::{CLOCK_OPTIONS, Options, TargetArg, check_option_compatibility};
use crate::scheme::Scheme;
use crate::streak::{DailySnapshot, DayBitmap, StreakConfig};

/// The keys, user and options of a request, with its scheme resolved.
#[derive(Clone, Copy)]
pub struct RequestContext<'a> {
    pub signed: &'a BitmapSpec,
    pub id: &'a UserId,
    /// The call's options.
    pub call: &'a Options,
    /// The scheme's options, or `call` if there is no scheme.
    pub rules: &'a Options,
    pub scheme: Option<&'a Rc<Scheme>>,
    pub server_clock: ServerClock,
    /// The user has no key with an earlier day.
    pub earliest_day: Day,
    /// Replaces the `DAILY` keys in a sliced read.
    pub snapshot: Option<&'a DailySnapshot>,
}

/// Converts a client's `id` to the form in the scheme's keys. `argument` names it in errors.
pub fn normalize_user_id(scheme: &Scheme, argument: &str, id: &UserId) -> Result<UserId> {
    if !scheme.has_daily {
        return Ok(id.clone());
    }
    let bit = id
        .to_bit_offset()
        .map_err(|reason| reason.with_value(argument, id.as_bytes(&mut itoa::Buffer::new())))?;
    Ok(if scheme.signed.layout.is_daily() { UserId::Number(bit) } else { id.clone() })
}

/// Loads the scheme at `key`, checks `call` against it, and normalizes `user` for its keys.
pub fn resolve_scheme(
    key: &Pattern,
    user: Option<&UserId>,
    call: &Options,
    engine: &Engine,
    host: &dyn Host,
) -> Result<(Rc<Scheme>, UserId)> {
    let scheme = engine.schemes.load(key.as_key(), host)?;
    let id = user.map_or(Ok(UserId::InKeys), |id| normalize_user_id(&scheme, "USER", id))?;
    if call.given & !CLOCK_OPTIONS != 0 {
        check_option_compatibility(call.given | scheme.options.given)?;
    }
    Ok((scheme, id))
}

/// The owned form of a [`RequestContext`], for a job. It keeps the scheme that the call resolved,
/// even if the scheme is redefined later.
#[derive(Clone)]
pub struct OwnedRequest {
    keys: OwnedKeys,
    id: UserId,
    call: Options,
    server_clock: ServerClock,
}

#[derive(Clone)]
enum OwnedKeys {
    Bitmap(BitmapSpec),
    Scheme(Rc<Scheme>),
}

impl OwnedRequest {
    pub fn resolve(
        target: &TargetArg,
        call: &Options,
        server_clock: ServerClock,
        engine: &Engine,
        host: &dyn Host,
    ) -> Result<Self> {
        let (keys, id) = match target {
            TargetArg::Bitmap(signed) => (OwnedKeys::Bitmap(signed.clone()), UserId::InKeys),
            TargetArg::Scheme { key, user } => {
                let (scheme, id) = resolve_scheme(key, user.as_ref(), call, engine, host)?;
                (OwnedKeys::Scheme(scheme), id)
            }
        };
        Ok(Self { keys, id, call: call.clone(), server_clock })
    }

    pub fn context(&self) -> RequestContext<'_> {
        match &self.keys {
            OwnedKeys::Bitmap(signed) => {
                RequestContext::from_bitmap(signed, &self.call, self.server_clock)
            }
            OwnedKeys::Scheme(scheme) => RequestContext {
                id: &self.id,
                ..RequestContext::from_scheme(scheme, &self.call, self.server_clock)
            },
        }
    }
}

impl From<&RequestContext<'_>> for OwnedRequest {
    fn from(context: &RequestContext) -> Self {
        let keys = match context.scheme {
            Some(scheme) => OwnedKeys::Scheme(Rc::clone(scheme)),
            None => OwnedKeys::Bitmap(context.signed.clone()),
        };
        Self {
            keys,
            id: context.id.clone(),
            call: context.call.clone(),
            server_clock: context.server_clock,
        }
    }
}

impl<'a> RequestContext<'a> {
    /// The context of a call that gives its own keys and rules.
    pub fn from_bitmap(
        signed: &'a BitmapSpec,
        call: &'a Options,
        server_clock: ServerClock,
    ) -> Self {
        Self {
            signed,
            id: &UserId::InKeys,
            call,
            rules: call,
            scheme: None,
            server_clock,
            earliest_day: Day::MIN,
            snapshot: None,
        }
    }

    /// The context of a call through `scheme` that names no user.
    pub fn from_scheme(
        scheme: &'a Rc<Scheme>,
        call: &'a Options,
        server_clock: ServerClock,
    ) -> Self {
        let context = Self::from_bitmap(&scheme.signed, call, server_clock);
        Self { rules: &scheme.options, scheme: Some(scheme), ..context }
    }

    pub fn week_start(&self) -> Weekday {
        self.rules.get_week_start(self.call)
    }

    #[inline(always)]
    pub fn clock(&self) -> Clock {
        let Options { on, at, tz: zone, .. } = *self.call;
        let day_start = self.call.day_start.or(self.rules.day_start).unwrap_or(0);
        let scheme_zone = self.scheme.and_then(|scheme| scheme.options.tz);
        Clock {
            on,
            at,
            server_time: self.server_clock.time,
            zone,
            fallback_zone: scheme_zone.or(self.server_clock.default_zone),
            day_start,
        }
    }

    #[inline(always)]
    pub fn config(&self) -> StreakConfig<'a> {
        let changes = self.scheme.and_then(|scheme| scheme.changes.as_ref());
        let config = self.rules.to_streak_config(self.call, self.signed, changes, self.clock());
        StreakConfig { earliest_day: self.earliest_day, snapshot: self.snapshot, ..config }
    }

    /// Skips the lookups before the user's oldest key, if an index knows that key.
    pub fn bound_history(&self, engine: &Engine, host: &dyn Host) -> Self {
        let scheme = self
            .scheme
            .filter(|scheme| scheme.needs_index() && scheme.signed.layout.unit().is_some());
        let scheme = scheme.filter(|scheme| host.may_read_all(&scheme.access_globs));
        let index = scheme.and_then(|scheme| engine.indexes.find_index(scheme, host));
        let mut digits = itoa::Buffer::new();
        let earliest_day =
            index.map(|index| index.find_first_key_day(self.id.as_bytes(&mut digits)));
        Self { earliest_day: earliest_day.unwrap_or(Day::MIN), ..*self }
    }

    pub fn open_signed(&self, host: &'a dyn Host) -> Result<DayBitmap<'a>> {
        DayBitmap::open(self.signed, self.id, self.snapshot, host)
    }

    /// Opens the user's bitmap for an option such as `FROZEN`, if that option is set.
    pub fn open_bitmap(
        &self,
        bitmap_spec: &'a Option<BitmapSpec>,
        host: &'a dyn Host,
    ) -> Result<Option<DayBitmap<'a>>> {
        bitmap_spec
            .as_ref()
            .map(|bitmap_spec| DayBitmap::open(bitmap_spec, self.id, self.snapshot, host))
            .transpose()
    }

    /// Resolves `span` to dates. A fixed span needs no time zone.
    pub fn resolve_span(&self, span: SpanSpec, host: &dyn Host) -> Result<Span> {
        let get_today = || Ok(self.config().resolve_today(host, self.id)?.date);
        span.with_week_start(self.week_start()).resolve_with(get_today)
    }
}
