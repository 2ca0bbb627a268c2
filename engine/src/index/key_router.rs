//! Finds the indexes and the user that a changed key belongs to. It runs on every write to the
//! database, so patterns are looked up by their literal prefix.

use std::collections::HashMap;
use std::rc::Rc;

use foldhash::fast::RandomState;

use super::scheme_index::SchemeIndex;
use crate::calendar::Span;
use crate::keys::{Layout, Pattern};

struct Route {
    pattern: Pattern,
    /// `Some` for a bitmap.
    layout: Option<Layout>,
    index: Rc<SchemeIndex>,
}

#[derive(Default)]
pub struct KeyRouter {
    routes: HashMap<Box<[u8]>, Vec<Route>, RandomState>,
    /// The distinct lengths of the prefixes in `routes`.
    prefix_lens: Vec<usize>,
}

impl KeyRouter {
    pub fn new<'a>(indexes: impl Iterator<Item = &'a Rc<SchemeIndex>>) -> Self {
        let mut router = Self::default();
        for index in indexes {
            for (pattern, layout) in index.scheme.iter_indexed_patterns() {
                let route = Route { pattern: pattern.clone(), layout, index: Rc::clone(index) };
                router.routes.entry(pattern.get_literal_prefix().into()).or_default().push(route);
            }
        }
        router.prefix_lens = router.routes.keys().map(|prefix| prefix.len()).collect();
        router.prefix_lens.sort_unstable();
        router.prefix_lens.dedup();
        router
    }

    /// Marks the key's user as dirty in each index that reads the key. Returns whether any does.
    pub fn notify_key(&self, key: &[u8]) -> bool {
        let prefixes = self.prefix_lens.iter().map_while(|&len| key.get(..len));
        let mut has_match = false;
        for route in prefixes.filter_map(|prefix| self.routes.get(prefix)).flatten() {
            if let Some((id, day)) = route.pattern.parse_key(key) {
                let days = route.layout.map_or(Span::EMPTY, |layout| layout.get_key_span(day));
                route.index.mark_dirty(id, days);
                has_match = true;
            }
        }
        has_match
    }
}
