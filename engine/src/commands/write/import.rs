//! `IMPORT`: signs a list of days or those of another bitmap, with no reward.

use super::log::LogEvent;
use super::once::check_key_role;
use super::transaction::run_transaction;
use crate::Engine;
use crate::calendar::{Day, Span, SpanSpec};
use crate::commands::context::{OwnedRequest, RequestContext};
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Reply, WriteHost};
use crate::keys::BitmapSpec;
use crate::parser::Options;
use crate::streak::{DayBitmap, MAX_DAYS, UserState};

/// The days to import into each bitmap.
#[derive(Default)]
struct ImportedDays {
    signed: Vec<Day>,
    frozen: Vec<Day>,
    made_up: Vec<Day>,
}

impl ImportedDays {
    fn load(
        context: &RequestContext,
        engine: &Engine,
        host: &dyn Host,
        today: Day,
    ) -> Result<Self> {
        let target = match (&context.call.days, &context.call.from) {
            (Some(days), _) => return Ok(Self { signed: days.clone(), ..Self::default() }),
            (_, Some(target)) => target,
            _ => return Err(ErrorReason::Requires("DAYS or FROM").with_argument("SIGN.IMPORT")),
        };
        let source =
            OwnedRequest::resolve(target, &Options::default(), context.server_clock, engine, host)?;
        let source = source.context();
        if let Some(once) = &context.call.once {
            check_key_role(once, &source)?;
        }
        let mut all_days = Span::ALL;
        if source.signed.layout.is_daily() {
            // A lookup for every day up to 2199 would block the event loop.
            all_days = all_days
                .clamp_end(context.clock().get_lookahead_limit(today).until + MAX_DAYS as i32);
        }
        // Only a fixed span or `date..` in the call limits the import. The source is often deleted
        // afterwards, so a scheme's span or a moving span must not omit any day.
        let span = match context.call.span {
            Some(SpanSpec::Fixed(span)) => span,
            Some(SpanSpec::From(first)) => all_days.clamp_start(first),
            _ => all_days,
        };
        let open_source_bitmap = |source_spec, target_spec: &Option<BitmapSpec>| match target_spec {
            Some(_) => source.open_bitmap(source_spec, host),
            None => Ok(None),
        };
        let frozen = open_source_bitmap(&source.rules.frozen, &context.rules.frozen)?;
        let mut frozen = frozen.map_or(Ok(Vec::new()), |mut frozen| frozen.days(span))?;
        // Days covered by the source's pending freezes are imported as frozen, unless the source is
        // the target, whose freezes are consumed as usual.
        let key = |user: &RequestContext| user.signed.pattern.format_key(today, user.id);
        if context.rules.frozen.is_some()
            && source.rules.freezes.is_some()
            && key(&source) != key(context)
        {
            let covered = UserState::load_on(&source.config(), host, source.id, today)?
                .list_covered_days()?;
            frozen.extend(covered.into_iter().filter(|&day| span.contains(day)));
            frozen.sort_unstable();
        }
        let signed = DayBitmap::new(source.signed, source.id, host)?.days(span)?;
        let mut made_up = Vec::new();
        if let Some(mut marks) = open_source_bitmap(&source.rules.made_up, &context.rules.made_up)?
        {
            for &day in &signed {
                made_up.extend(marks.is_set(day)?.then_some(day));
            }
        }
        Ok(Self { signed, frozen, made_up })
    }
}

/// Returns the `days` that are not set in `bitmap`, or none if there is no bitmap.
fn filter_unset_days(bitmap: Option<&mut DayBitmap>, days: Vec<Day>) -> Result<Vec<Day>> {
    let (Some(bitmap), mut new) = (bitmap, Vec::with_capacity(days.len())) else {
        return Ok(Vec::new());
    };
    for day in days {
        if bitmap.is_set(day)? {
            continue;
        } else if new.len() == MAX_DAYS as usize {
            return Err(ErrorReason::Limit(
                MAX_DAYS as usize,
                "days; import a part at a time, with IN, or into a scheme with DAYS in place of FROM",
            )
            .with_argument("FROM"));
        }
        new.push(day);
    }
    Ok(new)
}

pub fn handle_import(
    context: &RequestContext,
    engine: &Engine,
    host: &mut dyn WriteHost,
) -> Result<Reply> {
    run_transaction(context, host, |transaction| {
        let mut imported =
            ImportedDays::load(context, engine, transaction.host, transaction.today())?;
        let has_moving_span =
            matches!(context.rules.span, Some(SpanSpec::Current(_) | SpanSpec::LastDays(_)));
        let listed = context.call.days.as_deref().unwrap_or_default();
        for &day in listed.first().into_iter().chain(listed.last()) {
            match has_moving_span {
                true => transaction.user.signed.extent().validate_date("DAYS", day)?,
                false => transaction.validate_date("DAYS", day)?,
            };
        }
        let signed = filter_unset_days(Some(&mut transaction.user.signed), imported.signed)?;
        let frozen = filter_unset_days(transaction.user.frozen.as_mut(), imported.frozen)?;
        // A day that the target had already signed is not marked as made up, and uses no quota.
        imported.made_up.retain(|day| signed.binary_search(day).is_ok());
        let made_up = filter_unset_days(transaction.open_made_up()?, imported.made_up)?;
        transaction.has_changes = !(signed.is_empty() && frozen.is_empty());
        if transaction.has_changes {
            transaction.event = Some(LogEvent::Import);
            transaction.update_also_bitmaps(&signed, true)?;
            transaction
                .open_made_up()?
                .map(|bitmap| bitmap.set_days("MADEUP", &made_up, true))
                .transpose()?;
            transaction.user.consume_freezes(&signed, &frozen)?;
        }
        Ok(vec![("days", signed.len().into()), ("streak", transaction.compute_streak()?.into())])
    })
}
