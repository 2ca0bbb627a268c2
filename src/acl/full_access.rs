//! Decides whether a user may read every key that a glob matches.

use super::glob::Glob;
use super::rules::split_rules;

/// The patterns with read permission in each of a user's selectors. A pattern that is not understood
/// is `None`.
pub struct ReadPatterns(Vec<Vec<Option<Glob>>>);

impl ReadPatterns {
    /// Parses `rules` in the form of `ACL LIST`, where a selector never ends with a key pattern.
    pub fn parse(rules: &[u8]) -> Self {
        let mut selectors = vec![Vec::new()];
        for mut rule in split_rules(rules) {
            if let Some(first_rule) = rule.strip_prefix(b"(") {
                selectors.push(Vec::new());
                rule = first_rule;
            }
            let pattern =
                [&b"~"[..], b"%R~", b"%RW~"].iter().find_map(|prefix| rule.strip_prefix(*prefix));
            if let (Some(pattern), Some(selector)) = (pattern, selectors.last_mut()) {
                selector.push(Glob::parse(pattern));
            }
        }
        Self(selectors)
    }

    /// Whether a selector that allows the running command covers `glob`. `may_read` asks the server
    /// whether such a selector allows one key.
    ///
    /// The server does not say which selector that is. So every selector that could allow a sample
    /// key of `glob` must cover it.
    pub fn covers(&self, glob: &Glob, may_read: impl FnOnce(&[u8]) -> bool) -> bool {
        let is_covering =
            |selector: &Vec<Option<Glob>>| selector.iter().flatten().any(|it| it.covers(glob));

        let sample_key = glob.build_sample_key();
        let sample = Glob::from_key(&sample_key);
        let could_match =
            |pattern: &Option<Glob>| pattern.as_ref().is_none_or(|it| it.covers(&sample));
        let mut candidates = self.0.iter().filter(|selector| selector.iter().any(could_match));
        candidates.all(is_covering) && may_read(&sample_key)
    }
}

/// Whether the user has `~*`. It is the test of full access when the rules cannot be read, which
/// happens only on Redis 7.0. There, only `~*` and the empty pattern `~` allow the empty key, and
/// of those only `~*` allows the second key.
pub fn has_all_keys_flag(may_read: impl Fn(&[u8]) -> bool) -> bool {
    may_read(b"") && may_read(b" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `allowed_selectors` are the indexes of the selectors that allow the command.
    fn has_full_access(rules: &str, allowed_selectors: &[usize]) -> bool {
        let patterns = ReadPatterns::parse(rules.as_bytes());
        patterns.covers(&Glob::parse(b"s:*:*").unwrap(), |key| {
            let allowed = allowed_selectors.iter().flat_map(|&index| &patterns.0[index]);
            allowed.flatten().any(|pattern| pattern.covers(&Glob::from_key(key)))
        })
    }

    #[test]
    fn one_selector_needs_a_covering_read_pattern() {
        for (key_rules, expected) in [
            ("~s:*", true),
            ("%R~*", true),
            ("~other ~s:*:*", true),
            ("%W~*", false),
            ("%W~s:* %R~s:1:*", false),
            ("~s:?:*", false),
            ("~s:[^x]*", false),
            ("~s:[*", false),
            ("~other &~* &s:*", false),
        ] {
            let rules = format!("on nopass {key_rules} resetchannels +@all");
            assert_eq!(has_full_access(&rules, &[0]), expected, "{rules}");
        }
    }

    #[test]
    fn covering_selector_must_allow_the_command() {
        let rules = "on ~s:1:* &* -@all +sign.top (~s:* &* -@all +get)";
        assert!(!has_full_access(rules, &[0]));
        assert!(has_full_access(rules, &[1]));
        // The root selector allows the command on the sample key, and not on every key.
        assert!(!has_full_access("on ~s:[^x]* &* -@all +sign.top (~* &* -@all +get)", &[0]));
        assert!(!has_full_access("on ~s:1:* &* db=0 +@all (~* &* db=1 +@all)", &[0]));
    }
}
