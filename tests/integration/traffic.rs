//! Background check-ins during fault injection. Each stream signs consecutive days, so the streak
//! in every reply and the final data are known.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use crate::fixture::get_test_date;
use crate::support::{Command, Reply, wait_until};

/// After this many check-ins, a stream continues with a new user.
const CHECK_INS_PER_USER: u64 = 150;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StreamKind {
    /// The server sees only a pattern.
    Months,
    /// The server sees the key itself.
    OneKey,
    /// With `ALSO`, `KEEP` and `LOG`.
    Copied,
    /// Signs every other day, so that each check-in consumes the freeze that the previous one
    /// earned.
    Frozen,
    /// Like `Frozen`, through a scheme that has a board.
    Scheme,
}

pub struct CheckInStream {
    pub kind: StreamKind,
    /// Check-ins that have been acknowledged.
    pub acknowledged_count: AtomicU64,
    /// Calls that have returned, successfully or not.
    pub attempt_count: AtomicU64,
}

impl CheckInStream {
    /// The hash tag of all its keys.
    pub fn tag(&self) -> String {
        format!("{{{:?}}}", self.kind)
    }

    pub fn format_setup_command(&self) -> String {
        let tag = self.tag();
        match self.kind {
            StreamKind::Scheme => format!(
                "SIGN.DEFINE {tag}:app {tag}:main:%u:%Y%m MONTHLY IN 2150-01-01.. TZ UTC EARN 1 \
                 FROZEN {tag}:second:%u:%Y%m FREEZES {tag}:freezes:%u BOARD {tag}:board TOTAL"
            ),
            _ => format!("SET {tag}:zone UTC"),
        }
    }

    fn format_target(&self, role: &str, user: u64) -> String {
        match self.kind {
            StreamKind::OneKey => format!("{}:{role}:{user} SINCE 2150-01-01", self.tag()),
            _ => format!("{}:{role}:{user}:%Y%m MONTHLY", self.tag()),
        }
    }

    fn format_check_in(&self, index: u64) -> String {
        let (tag, user) = (self.tag(), index / CHECK_INS_PER_USER);
        let (stride, options) = match self.kind {
            StreamKind::Months | StreamKind::OneKey => (1, String::new()),
            StreamKind::Copied => {
                let copy = self.format_target("second", user);
                (1, format!("ALSO {copy} KEEP 30 LOG {tag}:log"))
            }
            StreamKind::Frozen => {
                let frozen = format!("{tag}:second:{user}:%Y%m");
                (2, format!("FROZEN {frozen} FREEZES {tag}:freezes:{user} EARN 1 ZONE {tag}:zone"))
            }
            StreamKind::Scheme => {
                let today = get_test_date(index % CHECK_INS_PER_USER * 2);
                return format!("SIGN.IN {tag}:app USER {user} ON {today}");
            }
        };
        let today = get_test_date(index % CHECK_INS_PER_USER * stride);
        format!("SIGN.IN {} ON {today} {options}", self.format_target("main", user))
    }

    /// Sends the next check-in. `call` returns `None` if the check-in must be retried.
    pub fn send_next_check_in(&self, call: impl FnOnce(Command) -> Option<Reply>) -> bool {
        let index = self.acknowledged_count.load(SeqCst);
        let command = self.format_check_in(index);
        let reply = call((&command).into());
        if let Some(reply) = &reply {
            assert!(reply.as_error().is_none(), "{command}: {reply}");
            let streak = reply.get_field("streak").as_int() as u64;
            assert_eq!(streak, index % CHECK_INS_PER_USER + 1, "{command}");
            self.acknowledged_count.fetch_add(1, SeqCst);
        }
        self.attempt_count.fetch_add(1, SeqCst);
        reply.is_some()
    }

    /// Checks that every key holds the same number of check-ins, and returns it.
    pub fn count_stored_check_ins(&self, mut call: impl FnMut(Command) -> Reply) -> u64 {
        let (tag, last_user) =
            (self.tag(), self.acknowledged_count.load(SeqCst) / CHECK_INS_PER_USER);
        let mut days = |role| -> u64 {
            let count = |user| format!("SIGN.COUNT {} IN 2150", self.format_target(role, user));
            let counts = (0..=last_user).map(|user| call(count(user).into()).as_int() as u64);
            counts.sum()
        };
        let (main, second) = (days("main"), days("second"));
        let logged = call(format!("XLEN {tag}:log").into()).as_int() as u64;
        let gaps = main - main.div_ceil(CHECK_INS_PER_USER);
        let expected = match self.kind {
            StreamKind::Months | StreamKind::OneKey => (0, 0),
            StreamKind::Copied => (main, main),
            StreamKind::Frozen | StreamKind::Scheme => (gaps, 0),
        };
        assert_eq!((second, logged), expected, "partial write in {tag}");
        if self.kind == StreamKind::Scheme {
            wait_until("the index is ready", || {
                call(format!("SIGN.INFO {tag}:app").into()).get_field("state").to_text() == "ready"
            });
            let top = format!("SIGN.TOP {tag}:app BY TOTAL COUNT 10000 AT 2151-01-01T00:00:00Z");
            let top = call(top.into());
            let listed: i64 = top.as_array().iter().map(|row| row.as_array()[1].as_int()).sum();
            assert_eq!(listed as u64, main, "partial write in {tag}");
        }
        if matches!(self.kind, StreamKind::Frozen | StreamKind::Scheme) && main > 0 {
            let (user, latest) = ((main - 1) / CHECK_INS_PER_USER, (main - 1) % CHECK_INS_PER_USER);
            let freezes = call(format!("GET {tag}:freezes:{user}").into()).to_text();
            assert_eq!(
                freezes,
                format!("1 {}", get_test_date(latest * 2)),
                "partial write in {tag}"
            );
        }
        main
    }
}

pub struct Traffic {
    pub streams: [CheckInStream; 5],
    stop: AtomicBool,
}

/// Sets the stop flag when dropped, including during a panic.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Traffic {
    pub fn new() -> Self {
        let stream =
            |kind| CheckInStream { kind, acknowledged_count: 0.into(), attempt_count: 0.into() };
        Self {
            streams: [
                StreamKind::Months,
                StreamKind::OneKey,
                StreamKind::Copied,
                StreamKind::Frozen,
                StreamKind::Scheme,
            ]
            .map(stream),
            stop: false.into(),
        }
    }

    /// Runs `inject_fault` while each stream sends check-ins on its own connection.
    pub fn run_while<C: FnMut(Command) -> Option<Reply> + Send>(
        &self,
        connections: [C; 5],
        inject_fault: impl FnOnce(),
    ) {
        self.stop.store(false, SeqCst);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&self.stop);
            for (stream, mut call) in self.streams.iter().zip(connections) {
                scope.spawn(move || {
                    let _stop = StopOnDrop(&self.stop);
                    while !self.stop.load(SeqCst) {
                        stream.send_next_check_in(&mut call);
                    }
                });
            }
            inject_fault();
        });
    }

    /// Waits until `counter` has grown by `increment`.
    pub fn wait_for(&self, counter: &AtomicU64, increment: u64) {
        let target = counter.load(SeqCst) + increment;
        wait_until("the stream makes progress", || {
            assert!(!self.stop.load(SeqCst), "a stream has failed");
            counter.load(SeqCst) >= target
        });
    }

    pub fn wait_for_all(&self, increment: u64) {
        for stream in &self.streams {
            self.wait_for(&stream.acknowledged_count, increment);
        }
    }

    /// Checks that nothing acknowledged is lost. A check-in whose reply was lost may be stored too.
    pub fn verify(&self, mut call: impl FnMut(Command) -> Reply) {
        for stream in &self.streams {
            let (acknowledged_count, stored) =
                (stream.acknowledged_count.load(SeqCst), stream.count_stored_check_ins(&mut call));
            let tag = stream.tag();
            assert!(
                stored == acknowledged_count || stored == acknowledged_count + 1,
                "{tag}: {acknowledged_count} acknowledged, {stored} stored"
            );
        }
    }

    pub fn count_acknowledged(&self) -> u64 {
        let counts = self.streams.iter().map(|stream| stream.acknowledged_count.load(SeqCst));
        counts.sum()
    }
}
