//! Frees indexes that are no longer used, a part at a time, as freeing one at once would block the
//! event loop.

use std::cell::RefCell;
use std::rc::Rc;

use super::dictionary::UserDictionary;
use super::scheme_index::SchemeIndex;
use super::user_table::UserTable;

enum Garbage {
    /// A query may still be reading it.
    Index(Rc<SchemeIndex>),
    /// Other indexes use the dictionary, so the table's users are released in it one by one.
    Table(UserTable, Rc<RefCell<UserDictionary>>),
    TableAndDictionary(UserTable, UserDictionary),
}

#[derive(Default)]
pub struct RetiredIndexes(RefCell<Vec<Garbage>>);

fn is_unused(garbage: &Garbage) -> bool {
    !matches!(garbage, Garbage::Index(index) if Rc::strong_count(index) > 1)
}

impl RetiredIndexes {
    pub fn extend(&self, indexes: impl IntoIterator<Item = Rc<SchemeIndex>>) {
        self.0.borrow_mut().extend(indexes.into_iter().map(Garbage::Index));
    }

    pub fn has_work(&self) -> bool {
        self.0.borrow().iter().any(is_unused)
    }

    pub fn free_part(&self) {
        let mut list = self.0.borrow_mut();
        let Some(position) = list.iter().position(is_unused) else { return };
        let rest = match list.remove(position) {
            Garbage::Index(index) => Rc::into_inner(index).map(|index| {
                let table = index.table.into_inner();
                match Rc::try_unwrap(index.dictionary) {
                    Ok(dictionary) => Garbage::TableAndDictionary(table, dictionary.into_inner()),
                    Err(dictionary) => Garbage::Table(table, dictionary),
                }
            }),
            Garbage::Table(mut table, dictionary) => {
                let is_done = table.free_part(Some(&mut dictionary.borrow_mut()));
                match Rc::try_unwrap(dictionary) {
                    Ok(last) => Some(Garbage::TableAndDictionary(table, last.into_inner())),
                    Err(shared) => (!is_done).then_some(Garbage::Table(table, shared)),
                }
            }
            Garbage::TableAndDictionary(mut table, mut dictionary) => {
                let is_done = table.free_part(None) & dictionary.free_part();
                (!is_done).then_some(Garbage::TableAndDictionary(table, dictionary))
            }
        };
        list.splice(position..position, rest);
    }
}
