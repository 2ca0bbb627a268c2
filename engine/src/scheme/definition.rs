//! A parsed and validated scheme.

use super::text::{self, StoredScheme};
use crate::calendar::{Clock, ServerClock};
use crate::error::{ErrorKind, ErrorReason, Result};
use crate::host::{Host, KeyName};
use crate::keys::{BitmapSpec, Layout, Pattern, find_fixed_tag, get_hashed_part};
use crate::parser::{
    Board, CommandId, KeyRole, Options, Parser, check_cycle_options, list_key_roles,
};
use crate::streak::{RuleChanges, ScoreMetric, StreakConfig};

pub struct Scheme {
    pub key: KeyName,
    pub text: Vec<u8>,
    pub signed: BitmapSpec,
    pub options: Options,
    /// What `ALTER` has changed. `None` rather than empty.
    pub changes: Option<RuleChanges>,
    /// A caller who may read every key that these match has full access.
    pub access_globs: Vec<KeyName>,
    /// Whether any bitmap is `DAILY`, which requires numeric user ids.
    pub has_daily: bool,
}

impl Scheme {
    /// Parses the definition `text`, which is stored at `key`.
    pub fn parse(key: &[u8], text: &[u8], host: &dyn Host) -> Result<Self> {
        let StoredScheme { args, changes } =
            text::deserialize(text).map_err(|reason| reason.with_value("scheme", key))?;
        let argv: Vec<_> =
            [&b""[..], key].into_iter().chain(args.iter().map(Vec::as_slice)).collect();
        let mut parser = Parser::new(CommandId::Define, &argv);
        let signed = parser.parse_definition(host);
        let scheme = signed.and_then(|signed| {
            Self::new(key, text.to_vec(), signed, parser.options, changes, host)
        });
        // A scheme migrated from a standalone server may lack hash tags without being damaged.
        scheme.map_err(|error| match error.kind() {
            ErrorKind::CrossSlot => error,
            _ => ErrorReason::DamagedScheme.with_value("scheme", key),
        })
    }

    pub fn new(
        key: &[u8],
        text: Vec<u8>,
        signed: BitmapSpec,
        options: Options,
        changes: Option<RuleChanges>,
        host: &dyn Host,
    ) -> Result<Self> {
        let is_daily = signed.layout.is_daily();
        let mut scheme = Self {
            key: KeyName::from(key),
            access_globs: Vec::new(),
            has_daily: is_daily || options.also.iter().any(|also| also.layout.is_daily()),
            signed,
            text,
            options,
            changes,
        };
        scheme.access_globs =
            scheme.iter_indexed_patterns().map(|(it, _)| it.to_glob(None)).collect();
        if scheme.text.len() > text::MAX_BYTES {
            return Err(ErrorReason::Limit(text::MAX_BYTES, "bytes in a definition")
                .with_value("scheme", key));
        }
        scheme.check_keys(host)?;
        scheme.check_boards()?;
        check_cycle_options(&scheme.signed, &scheme.options).map(|()| scheme)
    }

    /// The same definition with other changes.
    pub fn with_changes(&self, changes: RuleChanges, host: &dyn Host) -> Result<Self> {
        let stored = text::deserialize(&self.text);
        let args = stored.map_err(|reason| reason.with_value("scheme", &self.key))?.args;
        let changes = Some(changes).filter(|changes| !changes.is_empty());
        let text = text::serialize(args.iter().map(Vec::as_slice), changes.as_ref());
        Self::new(&self.key, text, self.signed.clone(), self.options.clone(), changes, host)
    }

    pub fn find_board(&self, metric: ScoreMetric) -> Option<&Board> {
        self.options.boards.iter().find(|board| board.metric == metric)
    }

    /// In a fixed order, whatever the order of the definition.
    pub fn list_board_metrics(&self) -> Vec<ScoreMetric> {
        let metrics = [ScoreMetric::Streak, ScoreMetric::Longest, ScoreMetric::Total];
        metrics.into_iter().filter(|&metric| self.find_board(metric).is_some()).collect()
    }

    pub fn needs_registration(&self) -> bool {
        self.options.index || !self.options.boards.is_empty()
    }

    /// A `DAILY` scheme has no index, because its keys are columns already.
    pub fn needs_index(&self) -> bool {
        self.needs_registration() && !self.signed.layout.is_daily()
    }

    /// The patterns of the keys that a score depends on, each with its layout if it is a bitmap.
    pub fn iter_indexed_patterns(&self) -> impl Iterator<Item = (&Pattern, Option<Layout>)> {
        let Options { frozen, freezes, zone, settings, .. } = &self.options;
        let bitmaps = std::iter::once(&self.signed).chain(frozen);
        let values = [freezes, zone, settings].into_iter().flatten().map(|pattern| (pattern, None));
        bitmaps.map(|bitmap| (&bitmap.pattern, Some(bitmap.layout))).chain(values)
    }

    /// The configuration of a call through this scheme that has no options.
    pub fn to_streak_config(&self, server_clock: ServerClock) -> StreakConfig<'_> {
        let Options { tz, day_start, .. } = self.options;
        let clock = Clock::new(ServerClock {
            default_zone: tz.or(server_clock.default_zone),
            ..server_clock
        });
        let clock = Clock { day_start: day_start.unwrap_or(0), ..clock };
        self.options.to_streak_config(&self.options, &self.signed, self.changes.as_ref(), clock)
    }

    /// Rejects patterns that can produce the same key and, in a cluster, keys outside the scheme's
    /// slot.
    fn check_keys(&self, host: &dyn Host) -> Result<()> {
        let scheme_key = Pattern::parse_shared(&self.key)
            .map_err(|reason| reason.with_value("scheme", &self.key))?;
        let roles = list_key_roles(&self.signed, &self.options);
        for (index, &(role, pattern)) in roles.iter().enumerate() {
            let label = if role == KeyRole::Signed { "pattern" } else { role.label() };
            let overlapped = match roles[..index].iter().find(|(_, other)| other.overlaps(pattern))
            {
                _ if scheme_key.overlaps(pattern) => Some("the scheme"),
                Some((KeyRole::Signed, _)) => Some("the pattern"),
                other => other.map(|(role, _)| role.label()),
            };
            if let Some(other) = overlapped {
                return Err(ErrorReason::Overlaps(other).with_value(label, pattern.text()));
            } else if host.is_cluster()
                && find_fixed_tag(pattern.text()) != Some(get_hashed_part(&self.key))
            {
                return Err(ErrorReason::UntaggedScheme.with_value(label, pattern.text()));
            }
        }
        Ok(())
    }

    fn check_boards(&self) -> Result<()> {
        let boards = &self.options.boards;
        for (position, board) in boards.iter().enumerate() {
            let reason = if boards[..position].iter().any(|other| other.metric == board.metric) {
                ErrorReason::Expected("one board for each of STREAK, LONGEST and TOTAL")
            } else if self.options.tz.is_none() {
                // The setting `sign.timezone` can change, and can differ between nodes.
                ErrorReason::Requires("TZ in the scheme")
            } else {
                continue;
            };
            return Err(reason.with_value("BOARD", board.name.text()));
        }
        Ok(())
    }
}
