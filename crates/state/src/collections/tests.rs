//! Compares the collections with those of the standard library, over seeded operations.

use super::*;
use std::collections::{BTreeMap, HashMap, VecDeque};

const MAP: Name = Name { text: "map", kind: Kind::Map(1) };
const LIST: Name = Name { text: "list", kind: Kind::List };

impl PageTable for HashMap<PageKey, Page> {
    fn get(&mut self, key: &PageKey) -> Result<Option<&Page>> {
        Ok(HashMap::get(self, key))
    }

    fn update(&mut self, key: &PageKey, change: &mut dyn FnMut(&mut Option<Page>) -> Result) -> Result {
        let mut page = self.remove(key);
        change(&mut page).map(|()| self.extend(page.map(|page| (key.clone(), page))))
    }
}

fn collections() -> (Collections, Rc<RefCell<HashMap<PageKey, Page>>>) {
    let table = Rc::new(RefCell::new(HashMap::new()));
    (Collections { table: table.clone(), key: PageKey::default() }, table)
}

/// A number below `bound` that depends only on the step and the purpose.
fn draw(step: u64, purpose: &str, bound: u64) -> u64 {
    hash_of(&(step, purpose)) % bound
}

fn entries_of(collections: &mut Collections) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut found = BTreeMap::new();
    for number in 0..collections.map_buckets(MAP).unwrap() {
        let mut bucket = collections.map_bucket(MAP, number).unwrap();
        while let Some((key, value)) = bucket.next_entry() {
            assert_eq!(found.insert(key.to_vec(), value.to_vec()), None);
        }
    }
    found
}

#[test]
fn maps_agree_with_a_plain_map_as_they_grow_and_shrink_and_leave_no_page() {
    let ((mut collections, table), mut models) = (collections(), [BTreeMap::new(), BTreeMap::new()]);
    for step in 0..60_000 {
        let owner = draw(step, "owner", 2);
        collections.choose(&owner).unwrap();
        let (model, key) = (&mut models[owner as usize], draw(step, "key", 900).to_string().into_bytes());
        assert_eq!(collections.map_get(MAP, &key, <[u8]>::to_vec).unwrap().as_ref(), model.get(&key));
        if draw(step, "operation", 20) < [18, 1][(step / 10_000 % 2) as usize] {
            let value = vec![step as u8; draw(step, "length", 5) as usize];
            assert_eq!(collections.map_insert(MAP, &key, &value).unwrap(), model.insert(key, value).is_none());
        } else {
            assert_eq!(collections.map_remove(MAP, &key).unwrap(), model.remove(&key).is_some());
        }
        if step % 7001 == 0 {
            collections.map_retain(MAP, &mut |_, value| Ok(value.is_empty())).unwrap();
            model.retain(|_, value| value.is_empty());
        }
        assert_eq!(collections.len(MAP).unwrap(), model.len() as u64);
        assert!(collections.map_buckets(MAP).unwrap() <= model.len() as u64 / 2 + 1);
        if step % 500 == 0 {
            assert_eq!(entries_of(&mut collections), *model);
        }
    }
    collections.choose(&0).unwrap();
    collections.clear_all().unwrap();
    collections.choose(&1).unwrap();
    assert_eq!(entries_of(&mut collections), models[1]);
    collections.map_retain(MAP, &mut |_, _| Ok(false)).unwrap();
    assert!(table.borrow().is_empty());
}

#[test]
fn a_list_agrees_with_a_plain_queue_and_leaves_no_page() {
    let ((mut collections, table), mut model) = (collections(), VecDeque::new());
    for step in 0..30_000 {
        let (item, index) = (step.to_string().into_bytes(), draw(step, "index", model.len() as u64 + 2));
        assert_eq!(collections.list_get(LIST, index, <[u8]>::to_vec).unwrap().as_ref(), model.get(index as usize));
        match draw(step, "operation", [7, 4][(step / 2000 % 2) as usize]) {
            0 => {
                collections.list_pop(LIST, End::Front).unwrap();
                model.pop_front();
            }
            1 => {
                collections.list_pop(LIST, End::Back).unwrap();
                model.pop_back();
            }
            2 => {
                let was_set = collections.list_set(LIST, index, &item).unwrap();
                assert_eq!(was_set, model.get_mut(index as usize).map(|old| *old = item).is_some());
            }
            _ => {
                collections.list_push(LIST, &item).unwrap();
                model.push_back(item);
            }
        }
        assert_eq!(collections.len(LIST).unwrap(), model.len() as u64);
        assert!(table.borrow().len() <= model.len() / 32 + 3);
    }
    assert!(!model.is_empty());
    collections.clear(LIST.text).unwrap();
    assert!(table.borrow().is_empty());
}

#[test]
fn a_collection_that_was_written_as_another_kind_is_refused() {
    let (mut collections, _) = collections();
    collections.map_insert(MAP, b"key", b"value").unwrap();
    for (kind, words) in [(Kind::List, "as a map;"), (Kind::Map(2), "as a map with another type of key")] {
        let error = collections.len(Name { kind, ..MAP }).unwrap_err().to_string();
        assert!(error.contains("`map`") && error.contains(words), "{error}");
    }
}
