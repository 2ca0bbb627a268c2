//! The result of a score query: the top rows, a page of rows, a rank or a histogram.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::PartialResult;
use super::neighbors::{Neighbors, RankKey, push_bounded};
use crate::query::score_filter::{RankedScore, ScoreRow};

/// The number of users with each score.
pub type Histogram = BTreeMap<u32, u64>;

#[derive(Clone, Debug)]
pub enum ScoreCollector {
    /// The heap's greatest element is the row that ranks last.
    Top {
        count: usize,
        rows: BinaryHeap<RankKey>,
    },
    Page {
        count: usize,
        min_score: u32,
        rows: Vec<ScoreRow>,
    },
    /// Counts the users who score above `score`, and those who score above 0.
    Rank {
        score: RankedScore,
        higher_count: u64,
        ranked_count: u64,
        neighbors: Option<Box<Neighbors>>,
    },
    Histogram(Histogram),
}

impl Default for ScoreCollector {
    fn default() -> Self {
        Self::Histogram(Histogram::new())
    }
}

impl ScoreCollector {
    pub fn for_top(count: usize) -> Self {
        Self::Top { count, rows: BinaryHeap::new() }
    }

    pub fn for_page(count: usize, min_score: u32) -> Self {
        Self::Page { count, min_score, rows: Vec::new() }
    }

    pub fn for_rank(score: RankedScore, neighbors: Option<Neighbors>) -> Self {
        Self::Rank { score, higher_count: 0, ranked_count: 0, neighbors: neighbors.map(Box::new) }
    }

    pub(super) fn omits_hidden_users(&self) -> bool {
        matches!(self, Self::Top { .. } | Self::Rank { .. })
    }

    /// The lowest score that can affect the result. If ids arrive in ascending order, a later user
    /// never wins a tie.
    pub(super) fn get_min_score(&self, are_ids_ascending: bool) -> u32 {
        match self {
            Self::Top { count, rows } => match rows.peek() {
                Some((Reverse(last), _)) if rows.len() == *count => {
                    last + u32::from(are_ids_ascending)
                }
                _ => 1,
            },
            Self::Page { min_score, .. } => *min_score,
            Self::Rank { .. } | Self::Histogram(_) => 1,
        }
    }

    /// Adds `count` users who have `score`. Returns false, and adds none, if it needs their rows.
    pub(super) fn try_add_count(&mut self, score: u32, count: u64) -> bool {
        let needs_rows = match self {
            Self::Top { .. } | Self::Page { .. } => true,
            Self::Rank { neighbors, .. } => {
                neighbors.as_ref().is_some_and(|it| it.is_affected_by(score))
            }
            Self::Histogram(_) => false,
        };
        if !needs_rows {
            self.add_count(score, count);
        }
        !needs_rows
    }

    fn add_count(&mut self, score: u32, count: u64) {
        match self {
            Self::Top { .. } | Self::Page { .. } => {}
            Self::Rank { score: own, higher_count, ranked_count, .. } => {
                *higher_count += if score > own.score { count } else { 0 };
                *ranked_count += count;
            }
            Self::Histogram(histogram) => *histogram.entry(score).or_default() += count,
        }
    }

    pub fn add_row(&mut self, row: ScoreRow) {
        if row.is_hidden && self.omits_hidden_users() {
            return;
        }
        self.add_count(row.score, 1);
        match self {
            Self::Top { count, rows } => push_bounded(rows, (Reverse(row.score), row.id), *count),
            Self::Page { rows, .. } => rows.push(row),
            Self::Rank { neighbors: Some(neighbors), .. } => neighbors.add_row(row),
            Self::Rank { .. } | Self::Histogram(_) => {}
        }
    }

    pub(super) fn is_full_page(&self) -> bool {
        matches!(self, Self::Page { count, rows, .. } if rows.len() >= *count)
    }

    /// The rows of `Top` in rank order, or those of `Page`.
    pub fn into_rows(self) -> Vec<ScoreRow> {
        match self {
            Self::Top { rows, .. } => {
                let rows = rows.into_sorted_vec().into_iter();
                rows.map(|(Reverse(score), id)| ScoreRow::new(id, score)).collect()
            }
            Self::Page { rows, .. } => rows,
            Self::Rank { .. } | Self::Histogram(_) => Vec::new(),
        }
    }
}

impl PartialResult for ScoreCollector {
    fn merge(&mut self, other: Self) {
        match (self, other) {
            (
                Self::Rank { higher_count, ranked_count, neighbors, .. },
                Self::Rank {
                    higher_count: more_higher,
                    ranked_count: more_ranked,
                    neighbors: more_neighbors,
                    ..
                },
            ) => {
                *higher_count += more_higher;
                *ranked_count += more_ranked;
                if let Some((neighbors, more_neighbors)) = neighbors.as_mut().zip(more_neighbors) {
                    neighbors.merge(*more_neighbors);
                }
            }
            (collector, Self::Histogram(histogram)) => {
                histogram.into_iter().for_each(|(score, count)| collector.add_count(score, count));
            }
            (collector, other) => {
                other.into_rows().into_iter().for_each(|row| collector.add_row(row))
            }
        }
    }
}
