//! `CALENDAR`.

use super::context::RequestContext;
use super::render::render_calendar;
use crate::calendar::{SpanSpec, Unit};
use crate::error::Result;
use crate::host::{Host, Reply};
use crate::parser::CalendarFormat;
use crate::streak::{Marks, UserState};

pub fn handle_calendar(context: &RequestContext, host: &dyn Host) -> Result<Reply> {
    let span = context.call.span.unwrap_or(SpanSpec::Current(Unit::Month));
    let span = context.resolve_span(span, host)?;
    if matches!(context.call.calendar_format, None | Some(CalendarFormat::Dates)) {
        return Ok(context.open_signed(host)?.days(span)?.into_iter().collect());
    }
    // The span selects the days to show and is not a rule. Only freezes depend on today's date.
    let mut config = context.config();
    config.rules.span_spec = None;
    let user = &mut match config.freezes {
        Some(_) => {
            UserState::load(&config, host, context.id, config.resolve_today(host, context.id)?)?
        }
        None => UserState::load_on(&config, host, context.id, span.last)?,
    };
    let mut made_up = context.open_bitmap(&context.rules.made_up, host)?;
    let Marks { marks, .. } = Marks::from_user(span, user, made_up.as_mut())?;
    Ok(match context.call.calendar_format {
        Some(CalendarFormat::Grid) => {
            Reply::Lines(render_calendar(span, &marks, context.week_start()))
        }
        _ => marks.into(),
    })
}
