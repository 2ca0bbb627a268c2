//! Parses a user's ACL rules to skip checks that cannot fail. Rules that are not understood get the
//! strictest checks.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::caller::User;
use super::full_access::ReadPatterns;
use crate::api::ModuleString;
use crate::compat::get_compat;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AclCheckLevel {
    /// One selector with every key and every command.
    Unrestricted,
    /// One selector with every key.
    AllKeys,
    /// One selector with some keys. The server has already checked that it allows the command.
    SomeKeys,
    /// Several selectors, a database rule, or rules that cannot be read.
    BySelector,
}

pub struct ParsedRules {
    pub check_level: AclCheckLevel,
    pub read_patterns: ReadPatterns,
}

const MAX_CACHED_RULES: usize = 32;

#[derive(Default)]
pub struct RulesCache {
    /// Recently parsed rules, identified by the address of the server's string object. The entry
    /// holds a reference, so the address cannot be reused.
    entries: RefCell<Vec<(ModuleString, Rc<ParsedRules>)>>,
    /// Set once reading a user's rules could crash the server.
    is_reading_unsafe: Cell<bool>,
}

impl RulesCache {
    pub fn note_module_unload(&self) {
        self.is_reading_unsafe.set(get_compat().crashes_on_stale_acl_rules());
    }

    fn read_rules(&self, user: &User) -> Option<ModuleString> {
        if self.is_reading_unsafe.get() { None } else { user.get_rules() }
    }

    /// Returns `None` if the rules of `user` cannot be read.
    pub(super) fn get_parsed_rules(&self, user: &User) -> Option<Rc<ParsedRules>> {
        let rules = self.read_rules(user)?;
        let mut entries = self.entries.borrow_mut();
        if let Some((_, parsed)) = entries.iter().find(|(key, _)| key.as_ptr() == rules.as_ptr()) {
            return Some(Rc::clone(parsed));
        }
        let parsed = Rc::new(ParsedRules {
            check_level: AclCheckLevel::from_rules(rules.as_bytes()),
            read_patterns: ReadPatterns::parse(rules.as_bytes()),
        });
        entries.truncate(MAX_CACHED_RULES - 1);
        entries.insert(0, (rules, Rc::clone(&parsed)));
        Some(parsed)
    }

    /// Returns the rules that determine which keys `user` may access, if they can be read.
    pub(super) fn get_key_rules(&self, user: &User) -> Option<Vec<u8>> {
        self.read_rules(user).map(|rules| filter_key_rules(rules.as_bytes()))
    }
}

impl AclCheckLevel {
    fn from_rules(rules: &[u8]) -> Self {
        let is_scoped =
            |rule: &[u8]| rule.starts_with(b"(") || rule.starts_with(b"db=") || rule == b"resetdbs";
        if split_rules(rules).any(is_scoped) {
            Self::BySelector
        } else if !split_rules(rules).any(|rule| rule == b"~*") {
            Self::SomeKeys
        } else if rules.ends_with(b" +@all") {
            Self::Unrestricted
        } else {
            Self::AllKeys
        }
    }
}

/// A rule never contains a space.
pub(super) fn split_rules(rules: &[u8]) -> impl Iterator<Item = &[u8]> {
    rules.split(|&byte| byte == b' ')
}

/// With several selectors, command rules also determine which keys a command may access.
fn filter_key_rules(rules: &[u8]) -> Vec<u8> {
    let prefixes: &[u8] = if AclCheckLevel::from_rules(rules) == AclCheckLevel::BySelector {
        b"~%(+-d"
    } else {
        b"~%"
    };
    let is_key_rule = |rule: &&[u8]| rule.first().is_some_and(|first| prefixes.contains(first));
    split_rules(rules).filter(is_key_rule).collect::<Vec<_>>().join(&b' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn check_level_is_relaxed_only_for_one_selector_in_all_databases() {
        for (rules, check_level) in [
            ("on nopass ~* &* +@all", AclCheckLevel::Unrestricted),
            ("on nopass ~* &* alldbs +@all", AclCheckLevel::Unrestricted),
            ("on #ab ~* resetchannels +@all -@write", AclCheckLevel::AllKeys),
            ("on nopass %R~* &* +@all", AclCheckLevel::SomeKeys),
            ("on nopass ~*a ~(b &~* +@all", AclCheckLevel::SomeKeys),
            ("on nopass ~a &* +@all (~* resetchannels -@all +get)", AclCheckLevel::BySelector),
            ("on nopass ~* &* db=1 +@all", AclCheckLevel::BySelector),
        ] {
            assert_eq!(AclCheckLevel::from_rules(rules.as_bytes()), check_level, "{rules}");
        }
    }

    #[test]
    fn key_rules_exclude_passwords_and_channels() {
        assert_eq!(filter_key_rules(b"on #ab ~a %R~b &c +@all -get"), b"~a %R~b");
        assert_eq!(filter_key_rules(b"on #ab ~a +get (~b &* +@all)"), b"~a +get (~b +@all)");
    }
}
