//! `KEEP` on open-ended `SINCE` keys, which must not expire while their streak is live.

use crate::calendar::Day;
use crate::commands::context::RequestContext;
use crate::error::Result;
use crate::host::{Expiry, Host, Key, KeyName, WriteOp};
use crate::keys::BitmapSpec;
use crate::streak::UserState;

/// Days added to every expiry, so that the last retained day has ended in every zone.
pub const ZONE_MARGIN_DAYS: i32 = 2;

/// The context's bitmaps that are a single key with no end date, the signed days first.
pub fn list_open_ended_bitmaps<'a>(
    context: &RequestContext<'a>,
) -> impl Iterator<Item = &'a BitmapSpec> + use<'a> {
    let options = context.rules;
    let companions = options.frozen.iter().chain(&options.made_up).chain(&options.also);
    let bitmaps = std::iter::once(context.signed).chain(companions);
    bitmaps.filter(|bitmap| bitmap.layout.is_open_ended())
}

/// The last day on which the user's newest streak needs the open-ended keys. `None` if there is no
/// such streak or key.
pub fn find_last_needed_day(context: &RequestContext, user: &mut UserState) -> Result<Option<Day>> {
    if list_open_ended_bitmaps(context).next().is_none() {
        return Ok(None);
    }
    // A call can be dated before the check-in that started the streak.
    let (clock, today) = (context.clock(), user.rules.today);
    let last_day = match user.find_latest_future_day(clock.get_lookahead_limit(today))? {
        None => user.find_last_live_date()?,
        Some(latest_check_in) => {
            user.set_today(latest_check_in)?;
            let last_live_date = user.find_last_live_date()?;
            user.set_today(today)?;
            Some(last_live_date.unwrap_or(latest_check_in))
        }
    };
    // With a DAYSTART after noon, a day can end later than the zone margin allows for.
    let starts_late =
        |day| i64::from(user.settings.adjust_clock(clock, day).day_start) > Day::SECONDS / 2;
    Ok(last_day.map(|day| day + i32::from(starts_late(day + 1))))
}

/// Whether `key` has an expiry that is earlier than the Unix time `millis`.
pub fn expires_before(host: &dyn Host, key: &KeyName, millis: i64) -> Result<bool> {
    Ok(matches!(host.read_expiry(Key::derived(key))?, Expiry::At(expiry) if expiry < millis))
}

/// Adds an `ExpireAt` for each open-ended key that would expire before the user's streak ends.
pub fn extend_to_streak_end(
    context: &RequestContext,
    host: &dyn Host,
    user: &mut UserState,
    write_ops: &mut impl Extend<WriteOp>,
) -> Result<()> {
    let Some(last_day) = find_last_needed_day(context, user)? else {
        return Ok(());
    };
    let millis = (last_day + ZONE_MARGIN_DAYS).to_unix_seconds() * 1000;
    for bitmap in list_open_ended_bitmaps(context) {
        let key = bitmap.pattern.format_undated_key(context.id);
        if expires_before(host, &key, millis)? {
            write_ops.extend([WriteOp::ExpireAt { key, millis }]);
        }
    }
    Ok(())
}
