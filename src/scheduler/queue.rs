//! A multilevel queue. Queries are assigned to tiers by their run time so far, and the tiers are
//! served round-robin, so a short query never waits for a long one to finish.
//!
//! To bound memory, each tier lets a limited number of queries retain job state. When a tier is
//! full, `push` drops the job, and the query restarts later. That wastes at most the run time of
//! the lower tiers.

use std::collections::VecDeque;
use std::time::Duration;

/// For each tier, the maximum run time of its queries and the number that may retain job state.
const TIERS: [(Duration, usize); 3] =
    [(Duration::from_millis(3), 4), (Duration::from_millis(50), 4), (Duration::MAX, 8)];

pub trait Schedulable {
    fn run_time(&self) -> Duration;
    fn counts_toward_concurrency_limit(&self) -> bool;
    fn drop_job_state(&mut self);
}

struct Tier<Q> {
    active: VecDeque<Q>,
    waiting: VecDeque<Q>,
}

impl<Q: Schedulable> Tier<Q> {
    fn count_active(&self) -> usize {
        self.active.iter().filter(|query| query.counts_toward_concurrency_limit()).count()
    }
}

pub struct Queue<Q> {
    tiers: [Tier<Q>; TIERS.len()],
    last_tier: usize,
}

impl<Q> Default for Queue<Q> {
    fn default() -> Self {
        let tiers = [const { Tier { active: VecDeque::new(), waiting: VecDeque::new() } }; _];
        Self { tiers, last_tier: 0 }
    }
}

impl<Q: Schedulable> Queue<Q> {
    pub fn iter(&self) -> impl Iterator<Item = &Q> {
        self.tiers.iter().flat_map(|tier| tier.active.iter().chain(&tier.waiting))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Q> {
        self.tiers.iter_mut().flat_map(|tier| tier.active.iter_mut().chain(&mut tier.waiting))
    }

    pub fn retain(&mut self, keep: impl Fn(&Q) -> bool) {
        for tier in &mut self.tiers {
            tier.active.retain(&keep);
            tier.waiting.retain(&keep);
        }
    }

    /// Adds a new query, or one whose slice has ended.
    pub fn push(&mut self, mut query: Q) {
        let index = TIERS.partition_point(|(limit, _)| query.run_time() > *limit);
        let tier = &mut self.tiers[index];
        if query.counts_toward_concurrency_limit() && tier.count_active() >= TIERS[index].1 {
            query.drop_job_state();
            tier.waiting.push_back(query);
        } else {
            tier.active.push_back(query);
        }
    }

    /// Removes and returns the next query for which `may_run` returns true.
    pub fn pop_next(&mut self, may_run: impl Fn(&Q) -> bool) -> Option<Q> {
        (0..TIERS.len()).find_map(|_| {
            self.last_tier = (self.last_tier + 1) % TIERS.len();
            let tier = &mut self.tiers[self.last_tier];
            if tier.count_active() < TIERS[self.last_tier].1 {
                tier.active.extend(tier.waiting.pop_front());
            }
            tier.active.remove(tier.active.iter().position(&may_run)?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A query whose every turn takes one millisecond.
    #[derive(Default)]
    struct FakeQuery {
        required_turns: u64,
        completed_turns: u64,
        run_time: u64,
    }

    impl Schedulable for FakeQuery {
        fn run_time(&self) -> Duration {
            Duration::from_millis(self.run_time)
        }

        fn counts_toward_concurrency_limit(&self) -> bool {
            true
        }

        fn drop_job_state(&mut self) {
            self.completed_turns = 0;
        }
    }

    /// Returns the number of turns until a query finishes, and that query's `required_turns`.
    fn run_until_first_completion(queue: &mut Queue<FakeQuery>) -> (u64, u64) {
        for turn in 1.. {
            let mut query = queue.pop_next(|_| true).unwrap();
            (query.completed_turns, query.run_time) =
                (query.completed_turns + 1, query.run_time + 1);
            if query.completed_turns == query.required_turns {
                return (turn, query.required_turns);
            }
            queue.push(query);
            assert!(queue.iter().filter(|query| query.completed_turns > 0).count() <= 16);
        }
        unreachable!()
    }

    #[test]
    fn short_queries_overtake_long_queries_without_starvation() {
        let mut queue = Queue::default();
        (0..40)
            .for_each(|_| queue.push(FakeQuery { required_turns: 2000, ..FakeQuery::default() }));
        assert_eq!(run_until_first_completion(&mut queue).1, 2000);
        for required_turns in [1, 30] {
            queue.push(FakeQuery { required_turns, ..FakeQuery::default() });
            let (turns, finished) = run_until_first_completion(&mut queue);
            assert!(
                finished == required_turns && turns <= 3 * required_turns,
                "{turns} turns for {finished}"
            );
        }
        let turns: u64 = (0..39).map(|_| run_until_first_completion(&mut queue).0).sum();
        assert!(turns <= 39 * 2000 && queue.iter().next().is_none());
    }
}
