//! Server CPU per call, under deep pipelines.

use crate::Bench;
use crate::data::Dataset;
use crate::fixture::BenchmarkFixture;
use crate::support::Reply;

/// The target CPU time of one pipeline: much more than the `INFO` that ends it, and less than an OS
/// time slice.
const SAMPLE_NS: f64 = 3e6;
const MAX_PIPELINE_BYTES: usize = 1 << 20;
const MAX_WARM_USERS: usize = 10_000;

/// The timed commands for one user.
#[derive(Clone, Default)]
pub struct Job {
    pub lines: Vec<String>,
    /// Untimed commands that run first for each user, so that a write changes data every time.
    pub reset: Vec<String>,
    /// A timed command that ends each pipeline, and waits for the work that it has deferred.
    pub barrier: Option<String>,
    /// A substring of every reply to the last line, in the RESP2 `Display` form of [`Reply`].
    pub expected_reply: String,
}

impl<T: Into<String>> From<T> for Job {
    fn from(line: T) -> Self {
        Self { lines: vec![line.into()], ..Self::default() }
    }
}

impl Job {
    pub fn with_reset(mut self, reset: impl Into<String>) -> Self {
        self.reset.push(reset.into());
        self
    }

    pub fn with_expected_reply(self, text: impl ToString) -> Self {
        Self { expected_reply: text.to_string(), ..self }
    }

    /// Returns this job with `line` as its only command.
    pub fn with_command(&self, line: String) -> Self {
        Self { lines: vec![line], ..self.clone() }
    }
}

/// One report row: the module's call and its baselines.
#[derive(Clone)]
pub struct Case {
    pub name: String,
    pub job: Job,
    /// Run once for each user.
    setup: Vec<String>,
    baselines: Vec<Baseline>,
}

#[derive(Clone)]
struct Baseline {
    name: String,
    job: Job,
    same_reply: bool,
}

impl Case {
    pub fn new(name: impl Into<String>, job: impl Into<Job>) -> Self {
        Self { name: name.into(), job: job.into(), setup: Vec::new(), baselines: Vec::new() }
    }

    pub fn with_setup(mut self, line: impl Into<String>) -> Self {
        self.setup.push(line.into());
        self
    }

    /// Adds a baseline that must return the same reply as the module.
    pub fn with_equivalent(mut self, name: &str, line: String) -> Self {
        self.baselines.push(Baseline {
            name: name.into(),
            job: self.job.with_command(line),
            same_reply: true,
        });
        self
    }

    /// Adds a baseline that does different work, so its reply is not compared.
    pub fn with_baseline(mut self, name: &str, job: impl Into<Job>) -> Self {
        self.baselines.push(Baseline { name: name.into(), job: job.into(), same_reply: false });
        self
    }
}

impl Bench {
    /// Measures `case` on new servers, because the heap state from earlier cases slows Lua by up to
    /// 50%.
    pub fn run_case(&mut self, data: &Dataset, case: Case) {
        if !self.options.is_selected(&case.name) {
            return;
        }
        // Hash seeds and address layout bias each process by a few percent, so use the median of
        // several.
        let pass_count = if self.options.against.is_some() && !self.options.quick { 5 } else { 1 };
        let mut pass_results = Vec::from_iter(
            (0..pass_count).map(|_| self.measure_case(&mut self.start_fixtures(data), &case)),
        );
        // Two builds are compared within one pass, as the machine's speed drifts between passes.
        let ratio = |costs: &[f64]| costs[0] / costs[costs.len() - 1];
        pass_results.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        self.report_case(&case, &pass_results[pass_count / 2]);
    }

    /// Measures `case` on existing `fixtures`, for datasets that are slow to load.
    pub fn run_case_on(&mut self, fixtures: &mut [BenchmarkFixture], case: Case) {
        if self.options.is_selected(&case.name) {
            let costs = self.measure_case(fixtures, &case);
            self.report_case(&case, &costs);
        }
    }

    fn report_case(&mut self, case: &Case, costs: &[f64]) {
        if self.options.against.is_some() {
            return self.report.add_comparison(&case.name, costs[0], costs[1]);
        }
        let names = case.baselines.iter().map(|baseline| baseline.name.clone());
        self.report.add_time(&case.name, costs[0], names.zip(costs[1..].to_vec()).collect(), &[]);
    }

    /// Returns the module's cost, followed by the other build's or by each baseline's.
    fn measure_case(&self, fixtures: &mut [BenchmarkFixture], case: &Case) -> Vec<f64> {
        fixtures.iter_mut().for_each(|fixture| fixture.run_for_all_users(&case.setup));
        let mut jobs = vec![(0, &case.job)];
        let expected = collect_replies(&mut fixtures[0], &case.job);
        if let Some(other) = fixtures.get_mut(1) {
            for (current, other_reply) in expected.iter().zip(collect_replies(other, &case.job)) {
                assert!(
                    are_replies_compatible(current, &other_reply),
                    "{}: {current} against {other_reply}",
                    case.name
                );
            }
            jobs.push((1, &case.job));
        } else {
            for Baseline { name, job, same_reply } in &case.baselines {
                if *same_reply {
                    assert_eq!(
                        collect_replies(&mut fixtures[0], job),
                        expected,
                        "{}: {name}",
                        case.name
                    );
                }
                jobs.push((0, job));
            }
        }
        self.measure_jobs(fixtures, &jobs)
    }

    /// Returns the minimum nanoseconds per call of each `(fixture index, job)`, over interleaved
    /// rounds.
    pub fn measure_jobs(
        &self,
        fixtures: &mut [BenchmarkFixture],
        jobs: &[(usize, &Job)],
    ) -> Vec<f64> {
        let rounds = if self.options.quick { 4 } else { 24 };
        // A reset just before a call would warm the CPU cache. So a large dataset is partitioned
        // and reset up front, and each user is called once.
        let population = fixtures[0].users.len();
        let is_cold = population > MAX_WARM_USERS;
        let users_per_sample = (population / (rounds * jobs.len())).min(2000);
        let users =
            |fixture: &BenchmarkFixture, job: usize, round: usize, count: usize| -> Vec<u32> {
                let first = if is_cold { (job * rounds + round) * users_per_sample } else { 0 };
                fixture.users[first..].iter().cycle().take(count).copied().collect()
            };
        for (index, &(fixture, job)) in jobs.iter().enumerate().filter(|_| is_cold) {
            let users = users(&fixtures[fixture], index, 0, rounds * users_per_sample);
            fixtures[fixture].run_for_users(&job.reset, &users);
        }

        let mut best = vec![f64::INFINITY; jobs.len()];
        for round in 0..rounds {
            for (index, &(fixture, job)) in jobs.iter().enumerate() {
                let max_count = match is_cold {
                    true => users_per_sample,
                    false if job.reset.is_empty() => MAX_PIPELINE_BYTES / job.lines.concat().len(),
                    false => population,
                };
                let count = ((SAMPLE_NS / best[index]) as usize).min(max_count).max(1);
                let fixture = &mut fixtures[fixture];
                let users = users(fixture, index, round, count);
                if !is_cold {
                    fixture.run_for_users(&job.reset, &users);
                }
                // With few calls, the clock's resolution can yield a cost of 0.
                let cost = measure_sample(fixture, job, &users).max(50.0);
                best[index] = if round < 2 { cost } else { best[index].min(cost) };
            }
        }
        best
    }
}

/// The replies for a few users.
fn collect_replies(fixture: &mut BenchmarkFixture, job: &Job) -> Vec<Reply> {
    let users = Vec::from_iter(fixture.users.iter().rev().take(64).copied());
    fixture.run_for_users(&job.reset, &users);
    fixture.client.pipeline(fixture.expand_commands(&job.lines, &users))
}

/// Whether the replies of two builds agree. The newer build may append fields.
fn are_replies_compatible(first: &Reply, other: &Reply) -> bool {
    match (first, other) {
        (Reply::Array(first), Reply::Array(other)) => first.iter().zip(other).all(|(a, b)| a == b),
        _ => first == other,
    }
}

fn measure_sample(fixture: &mut BenchmarkFixture, job: &Job, users: &[u32]) -> f64 {
    // The server reads its own clock, inside the pipeline, so waking it up is not counted.
    let clock = || ["INFO cpu".to_owned()];
    let barrier = fixture.expand_commands(job.barrier.as_slice(), &[0]);
    fixture.client.pipeline(&barrier);
    let commands =
        [&clock()[..], &fixture.expand_commands(&job.lines, users), &barrier, &clock()].concat();
    let replies = fixture.client.pipeline(commands);
    let [start, job_replies @ .., end] = &replies[..] else { unreachable!() };
    let job_replies = &job_replies[..job_replies.len() - barrier.len()];
    for reply in job_replies.iter().skip(job.lines.len() - 1).step_by(job.lines.len()) {
        // `pipeline` panics on top-level errors, so only those inside an EXEC reply remain.
        let failed = matches!(reply, Reply::Array(items) if items.iter().any(|item| item.as_error().is_some()));
        let is_expected = job.expected_reply.is_empty()
            || reply.to_string().replace(": ", ", ").contains(&job.expected_reply);
        assert!(
            is_expected && !failed,
            "{:.200}: {reply}, not {}",
            job.lines.join("; "),
            job.expected_reply
        );
    }
    (parse_cpu_seconds(end) - parse_cpu_seconds(start)) * 1e9 / users.len() as f64
}

fn parse_cpu_seconds(info: &Reply) -> f64 {
    let text = info.to_text();
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    let cpu_fields = fields.filter(|(name, _)| ["used_cpu_sys", "used_cpu_user"].contains(name));
    cpu_fields.map(|(_, value)| value.parse::<f64>().expect("a number")).sum()
}
