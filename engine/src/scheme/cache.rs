//! An LRU cache of parsed schemes. Every lookup compares the cached text with the stored text, so
//! the cache needs no invalidation.

use std::cell::RefCell;
use std::rc::Rc;

use lru::LruCache;

use super::definition::Scheme;
use crate::error::{ErrorReason, Result};
use crate::host::{Host, Key};

const MAX_CACHE_BYTES: usize = 16 << 20;

pub struct SchemeCache(RefCell<Entries>);

struct Entries {
    by_key: LruCache<Box<[u8]>, Rc<Scheme>>,
    used_bytes: usize,
    max_bytes: usize,
}

impl Default for SchemeCache {
    fn default() -> Self {
        Self(RefCell::new(Entries::new(MAX_CACHE_BYTES)))
    }
}

impl SchemeCache {
    /// Returns the scheme stored at `key`, and parses it only if its text is not cached.
    pub fn load(&self, key: Key, host: &dyn Host) -> Result<Rc<Scheme>> {
        let text = host.read_string(key)?;
        let text = text.ok_or_else(|| ErrorReason::NoScheme.with_value("scheme", key.name))?;
        if let Some(scheme) = self.0.borrow_mut().by_key.get(key.name)
            && scheme.text == text
        {
            return Ok(Rc::clone(scheme));
        }
        let scheme = Rc::new(Scheme::parse(key.name, text, host)?);
        self.0.borrow_mut().insert(Rc::clone(&scheme));
        Ok(scheme)
    }

    pub fn clear(&self) {
        self.0.replace(Entries::new(MAX_CACHE_BYTES));
    }
}

impl Entries {
    fn new(max_bytes: usize) -> Self {
        Self { by_key: LruCache::unbounded(), used_bytes: 0, max_bytes }
    }

    /// Adds or replaces `scheme`, then evicts the least recently used down to `max_bytes`.
    fn insert(&mut self, scheme: Rc<Scheme>) {
        self.used_bytes += estimate_bytes(&scheme);
        if let Some(replaced) = self.by_key.put(scheme.key[..].into(), scheme) {
            self.used_bytes -= estimate_bytes(&replaced);
        }
        while self.used_bytes > self.max_bytes
            && let Some((_, evicted)) = self.by_key.pop_lru()
        {
            self.used_bytes -= estimate_bytes(&evicted);
        }
    }
}

/// The factors allow for the parsed copies of the text and the key, and for the map's overhead.
fn estimate_bytes(scheme: &Scheme) -> usize {
    let text_factor = if scheme.changes.is_some() { 8 } else { 3 };
    2 * size_of::<Scheme>() + text_factor * scheme.text.len() + 6 * scheme.key.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{BitmapSpec, Layout};

    fn build_scheme(key: &str) -> Rc<Scheme> {
        let layout = Layout::Daily { id: None };
        Rc::new(Scheme {
            key: key.as_bytes().into(),
            text: Vec::new(),
            signed: BitmapSpec::parse(b"dau:%Y%m%d", layout, true).unwrap(),
            options: Default::default(),
            changes: None,
            access_globs: Vec::new(),
            has_daily: true,
        })
    }

    #[test]
    fn full_cache_evicts_only_the_least_recently_used_scheme() {
        let mut entries = Entries::new(3 * estimate_bytes(&build_scheme("a")));
        for key in ["a", "b", "c", "c"] {
            entries.insert(build_scheme(key));
        }
        assert!(entries.by_key.get(&b"a"[..]).is_some());
        entries.insert(build_scheme("d"));
        let keys = Vec::from_iter(entries.by_key.iter().map(|(key, _)| &key[..]));
        assert_eq!(keys, [b"d", b"a", b"c"]);
        assert_eq!(entries.used_bytes, entries.max_bytes);
    }
}
