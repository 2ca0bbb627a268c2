//! What a query reads, independent of the source that supplies it.

use std::rc::Rc;

use super::input::QueryInput;
use super::score_filter::ScoreFilter;
use crate::error::{ErrorKind, Result};
use crate::index::SchemeIndex;
use crate::keys::{BitmapSpec, Pattern};

pub struct QueryPlan {
    /// Either all bitmaps are `DAILY`, or none is.
    pub inputs: Vec<QueryInput>,
    /// Only a user who occurs in one of the first `driver_count` inputs can affect the result.
    pub driver_count: usize,
    pub among: Option<Pattern>,
    pub page: Option<PageRequest>,
    /// `Some` if the aggregator scores users. It then reads per-user keys itself, so the source
    /// loads no columns from them.
    pub score_filter: Option<ScoreFilter>,
    /// The index whose ranking serves the query, if the caller may use one.
    pub ranking: Option<Rc<SchemeIndex>>,
    /// The index that must supply the columns of the only input, because the aggregator reads it.
    pub columns: Option<Rc<SchemeIndex>>,
}

#[derive(Clone, Copy)]
pub struct PageRequest {
    pub cursor: u64,
    pub count: usize,
}

impl QueryPlan {
    pub fn new(inputs: Vec<QueryInput>, driver_count: usize) -> Self {
        Self {
            inputs,
            driver_count,
            among: None,
            page: None,
            score_filter: None,
            ranking: None,
            columns: None,
        }
    }

    pub fn iter_bitmaps(&self) -> impl Iterator<Item = &BitmapSpec> + Clone {
        self.inputs.iter().filter_map(QueryInput::bitmap)
    }

    pub fn is_daily(&self) -> bool {
        self.iter_bitmaps().any(|bitmap| bitmap.layout.is_daily())
    }
}

/// Which errors in one user's keys omit that user. Any other error fails the query.
#[derive(Clone, Copy, PartialEq)]
pub enum SkipPolicy {
    /// A key has the wrong type or an invalid value.
    Damaged,
    /// The same, or the caller's ACL denies a key.
    DamagedOrDenied,
}

impl SkipPolicy {
    /// Returns `None` if the user is omitted.
    pub fn filter_error<T>(self, result: Result<T>) -> Result<Option<T>> {
        match result.as_ref().map_err(|error| error.kind()) {
            Err(ErrorKind::BadKey | ErrorKind::CrossSlot) => Ok(None),
            Err(ErrorKind::Denied) if self == Self::DamagedOrDenied => Ok(None),
            _ => result.map(Some),
        }
    }
}
