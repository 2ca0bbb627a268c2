//! The terms of `SEGMENT`. `OR`, `AND` and `NOT` start a term, and `IN`, `MIN` and `EVERY` apply to
//! the term before them.

use super::option_table::Options;
use super::target::{TargetArg, TargetKind};
use crate::calendar::SpanSpec;
use crate::error::{ErrorReason, Result};
use crate::keys::Pattern;
use crate::query::{Join, MAX_TERMS};

#[derive(Clone)]
pub struct Term {
    /// `Or` for the first term.
    pub join: Join,
    pub filter: TermFilter,
}

/// The users that a term selects.
#[derive(Clone)]
pub enum TermFilter {
    /// The members of a set, or of a bitmap of ids.
    Ids(Pattern),
    /// The users who signed on at least `min_days` days of `span`.
    MinDays { target: TargetArg, span: SpanSpec, min_days: u32 },
    /// The users who signed on every day of `span` that is not excused.
    EveryDay { target: TargetArg, span: SpanSpec },
}

impl Term {
    pub fn target(&self) -> Option<&TargetArg> {
        match &self.filter {
            TermFilter::Ids(_) => None,
            TermFilter::MinDays { target, .. } | TermFilter::EveryDay { target, .. } => {
                Some(target)
            }
        }
    }
}

/// The arguments that start a term.
#[derive(Clone)]
pub enum TermSource {
    Ids(Pattern),
    Target(TargetArg),
}

impl TermSource {
    /// `args[0]` is the key or pattern, and `label` names it in errors.
    pub fn parse(args: &[&[u8]], label: &str) -> Result<Self> {
        if TargetKind::from_args(args) != TargetKind::Ids {
            return TargetArg::parse(args, label, true, None).map(Self::Target);
        }
        let key = Pattern::parse_shared(args[0]);
        key.map(Self::Ids).map_err(|reason| reason.with_value(label, args[0]))
    }
}

/// A term whose options may be incomplete.
struct PartialTerm {
    join: Join,
    source: TermSource,
    span: Option<SpanSpec>,
    min_days: Option<u32>,
    every: bool,
}

/// Collects the terms while the options are parsed.
#[derive(Default)]
pub struct TermsBuilder(Vec<PartialTerm>);

impl TermsBuilder {
    pub fn start_term(&mut self, join: Join, source: TermSource) {
        self.0.push(PartialTerm { join, source, span: None, min_days: None, every: false });
    }

    /// Moves the option that was just parsed from `options` to its term.
    pub fn take_option(&mut self, options: &mut Options) -> Result<()> {
        let Options { or, and, not, .. } = options;
        for (join, source) in [(Join::Or, or), (Join::And, and), (Join::Not, not)] {
            if let Some(source) = source.take() {
                self.start_term(join, *source);
            }
        }
        let Some(term) = self.0.last_mut() else { return Ok(()) };
        term.span = term.span.or(options.span.take());
        term.min_days = term.min_days.or(options.min_days.take());
        term.every |= std::mem::take(&mut options.every);
        if term.every && term.min_days.is_some() {
            return Err(ErrorReason::Conflict("MIN").with_argument("EVERY"));
        } else if self.0.len() > MAX_TERMS {
            return Err(ErrorReason::Limit(MAX_TERMS, "terms").with_argument("SIGN.SEGMENT"));
        }
        Ok(())
    }

    pub fn has_scheme(&self) -> bool {
        self.0
            .iter()
            .any(|term| matches!(term.source, TermSource::Target(TargetArg::Scheme { .. })))
    }

    pub fn build(self) -> Result<Vec<Term>> {
        self.0.into_iter().map(PartialTerm::build).collect()
    }
}

impl PartialTerm {
    fn build(self) -> Result<Term> {
        let filter = match (self.source, self.span) {
            (TermSource::Ids(key), span) => {
                let options = [
                    ("IN", span.is_some()),
                    ("MIN", self.min_days.is_some()),
                    ("EVERY", self.every),
                ];
                if let Some((name, _)) = options.into_iter().find(|&(_, is_given)| is_given) {
                    return Err(ErrorReason::Conflict("IDS").with_argument(name));
                }
                TermFilter::Ids(key)
            }
            (TermSource::Target(_), None) => {
                let reason = ErrorReason::Required("IN 7d, after each pattern or scheme");
                return Err(reason.with_argument("IN"));
            }
            (TermSource::Target(target), Some(span)) if self.every => {
                TermFilter::EveryDay { target, span }
            }
            (TermSource::Target(target), Some(span)) => {
                TermFilter::MinDays { target, span, min_days: self.min_days.unwrap_or(1) }
            }
        };
        Ok(Term { join: self.join, filter })
    }
}
