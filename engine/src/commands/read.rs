//! The commands that read one user.

use chrono::Weekday;

use super::context::{RequestContext, normalize_user_id};
use crate::calendar::{Clock, Day, Unit};
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Key, Reply};
use crate::keys::{Layout, Pattern, UserId};
use crate::parser::{KeyList, Options};
use crate::streak::{DayBitmap, Marks, Rules, Run, Stats, StreakConfig, UserState};
use crate::streak::{bits, compute_shared_streak, parse_count};

pub fn handle_streak(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    match context.call.friends.is_empty() {
        true => {
            let (config, id) = (&context.config(), context.id);
            let mut user = UserState::load(config, host, id, config.resolve_today(host, id)?)?;
            Ok(user.compute_streak()?.len.into())
        }
        false => read_shared_streak(context, host),
    }
}

fn read_shared_streak(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    let config = context.config();
    let scheme = context
        .scheme
        .ok_or_else(|| ErrorReason::Requires("a scheme and USER").with_argument("WITH"))?;
    let friends = context.call.friends.iter().map(|id| normalize_user_id(scheme, "WITH", id));
    let friends = friends.collect::<Result<Vec<_>>>()?;
    // `TZ` is the requesting user's zone, so it must not override a friend's stored `ZONE`.
    let zone = config.clock.zone.filter(|_| config.zone.is_none());
    let fallback_zone = config.clock.fallback_zone.or(config.clock.zone);
    let friend_config =
        StreakConfig { clock: Clock { zone, fallback_zone, ..config.clock }, ..config };
    let users = std::iter::once((&config, context.id))
        .chain(friends.iter().map(|id| (&friend_config, id)))
        .map(|(config, id)| UserState::load(config, host, id, config.resolve_today(host, id)?));
    Ok(compute_shared_streak(&mut users.collect::<Result<Vec<_>>>()?)?.into())
}

pub fn handle_streak_at_offset(
    key: &Pattern,
    today: u32,
    strict: bool,
    host: &dyn Host,
) -> Result<Reply> {
    const MAX_CHUNK_BYTES: usize = 32 * 1024;
    let (today, mut chunk_len, mut streak) = (u64::from(today), 64, 0);
    // One past the newest bit that is still to read. Chunks grow, so the work follows the streak.
    let mut end = today + 1;
    loop {
        let end_byte = end.div_ceil(8) as usize;
        let range = end_byte.saturating_sub(chunk_len)..end_byte;
        let start = range.start as u64 * 8;
        let chunk = key.with_key(Day::MIN, &UserId::InKeys, |key| host.read_bitmap(key, range))?;
        let bytes = chunk.unwrap_or_default().bytes;
        if end > today && today > 0 && !strict && !bits::is_set(bytes, today - start) {
            end = today;
        }
        let run_len = bits::count_run_ending_at::<true>(bytes, end - 1 - start);
        streak += run_len;
        if run_len < end - start || start == 0 {
            return Ok(streak.into());
        }
        (end, chunk_len) = (start, (chunk_len * 4).min(MAX_CHUNK_BYTES));
    }
}

pub fn handle_cross_streak(
    keys: &KeyList,
    today: Day,
    options: &Options,
    host: &dyn Host,
) -> Result<Reply> {
    let week_start = options.week_start.unwrap_or(Weekday::Mon);
    let rules = Rules {
        span_spec: options.span.map(|span| span.with_week_start(week_start)),
        strict: options.strict,
        rest: options.rest.as_ref(),
        work: options.work.as_ref(),
        ..Rules::PLAIN
    };
    let signed = DayBitmap::from_values(
        keys.unit,
        keys.base,
        today,
        keys.names.iter().enumerate().map(|(index, name)| Key {
            name,
            declared: (index == 0).then_some(keys.first_position),
        }),
        host,
    )?;
    let mut user = UserState::from_bitmap(rules.for_date(today), signed);
    let streak = user.compute_streak()?;
    Ok(Reply::Map(vec![
        ("streak", streak.len.into()),
        ("more", user.may_extend_earlier(streak).into()),
    ]))
}

pub fn handle_check(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    let today = context.config().resolve_today(host, context.id)?.date;
    Ok(context.open_signed(host)?.is_set(today)?.into())
}

pub fn handle_locate(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    let (signed, today) = (context.signed, context.config().resolve_today(host, context.id)?.date);
    let offset = i64::from(signed.get_base_offset(context.id)?)
        + i64::from(today - signed.layout.get_key_span(today).first);
    let key = signed.pattern.format_key(today, context.id);
    Ok(Reply::Map(vec![("date", today.into()), ("key", key[..].into()), ("offset", offset.into())]))
}

pub fn handle_count(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    let span = context.call.span.or(context.rules.span);
    let span = context.resolve_span(
        span.ok_or_else(|| ErrorReason::Required("IN 2026-03").with_argument("IN"))?,
        host,
    )?;
    Ok(context.open_signed(host)?.count_days(span)?.into())
}

pub fn handle_stats(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    let config = &context.config();
    let user =
        &mut UserState::load(config, host, context.id, config.resolve_today(host, context.id)?)?;
    let options = context.rules;
    let (today, Stats { streak, longest, lost, total, first, last }) =
        (user.rules.today, Stats::compute(user)?);
    let (due, expires) = match streak.len {
        0 => (None, None),
        _ => (user.find_due_date(Day::MAX)?, config.compute_expiry(host, user)?),
    };
    let mut fields = Vec::with_capacity(20);
    fields.extend([
        ("date", today.into()),
        ("signed", (last == Some(today)).into()),
        ("streak", streak.len.into()),
        ("streak_from", streak.first_day().into()),
        ("due", due.into()),
        ("longest", longest.len.into()),
        ("longest_from", longest.first_day().into()),
        ("longest_to", longest.last_day().into()),
        ("total", total.into()),
        ("first", first.into()),
        ("last", last.into()),
        ("expires", expires.into()),
    ]);
    fields.extend(config.freezes.map(|_| ("freezes", user.count_remaining_freezes().into())));
    if let cards @ Some(_) = options.cards.as_ref() {
        let cards = StreakConfig::read_value(host, "CARDS", cards, context.id, parse_count)?;
        fields.push(("cards", cards.unwrap_or(0).into()));
    }
    let mut made_up = context.open_bitmap(&options.made_up, host)?;
    if let Some((quota, made_up)) = options.quota.zip(made_up.as_mut()) {
        fields.push((
            "quota",
            quota.saturating_sub(made_up.count_days(Unit::Month.get_period(today))?).into(),
        ));
    }
    if let Some(span) = context.call.marks {
        let span = span.with_week_start(context.week_start()).resolve(today);
        fields.push(("marks", Marks::from_user(span, user, made_up.as_mut())?.marks.into()));
    }
    if let Layout::Since { last: Some(_), .. } = context.signed.layout {
        fields.push(("more", user.may_extend_earlier(streak).into()));
    }
    let gap = user.find_lost_gap(lost, streak)?;
    fields.extend([
        ("lost", lost.len.into()),
        ("gap", gap.map(|gap| gap.span.to_iso()).into()),
        ("gap_days", gap.map(|gap| gap.missed_count).into()),
    ]);
    Ok(Reply::Map(fields))
}

pub fn handle_runs(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    let mut cells = Vec::with_capacity(96);
    // Runs arrive newest first. Their cells are pushed in reverse, and the whole list is reversed.
    let add =
        |run: Run| cells.extend([run.len.into(), run.last_day().into(), run.first_day().into()]);
    let (config, id) = (&context.config(), context.id);
    UserState::load(config, host, id, config.resolve_today(host, id)?)?
        .for_each_run(Day::MIN, add)?;
    cells.reverse();
    Ok(Reply::Rows { width: 3, cells })
}
