//! The cost of writes, on the mock host.

use crate::host::mock::MockHost;

/// The key lookups of a first check-in.
fn count_lookups(scheme_options: &str, call_options: &str) -> u64 {
    let mut host = MockHost::default();
    host.run(format!("SIGN.DEFINE c s:%u:%Y%m MONTHLY TZ UTC{scheme_options}")).unwrap();
    host.lookup_count.set(0);
    host.run(format!("SIGN.IN c@{{7}} ON 2026-03-05{call_options}")).unwrap();
    host.lookup_count.get()
}

#[test]
fn check_in_looks_up_only_the_keys_that_its_options_need() {
    assert_eq!(count_lookups("", ""), 2, "the scheme and the month");
    assert_eq!(count_lookups("", " ONCE request"), 3);
    assert_eq!(count_lookups(" TOTALS 20 MONTH", ""), 2);
}
