//! Finds keys that are equal but serialize differently, such as texts that ignore case.
//!
//! Keys are shared out and sorted by their serde form, so such keys would count as several. The subtasks of a process
//! compare a sample of their keys: the first ones, and a few of the rest.

use crate::StageContext;
use millstream_core::key_groups::hash_of;
use millstream_core::walk::weigh;
use millstream_core::{Key, Permanent, Result, lock};
use std::collections::HashMap;
use std::sync::Mutex;

const FIRST_KEYS: usize = 2048;
/// After the first keys, one is checked for so many records.
const RECORDS_PER_KEY: usize = 16_384;
const MOST_KEYS_KEPT: usize = 4096;
/// A larger key is not kept.
const LARGEST_KEY_BYTES: usize = 512;

/// One subtask's part in the check.
pub struct KeyAudit {
    context: StageContext,
    /// Rises by one with each record, and falls by [`RECORDS_PER_KEY`] with each key that is checked.
    credit: usize,
}

impl KeyAudit {
    /// An audit that checks the first keys.
    pub fn new(context: &StageContext) -> KeyAudit {
        KeyAudit { context: context.clone(), credit: FIRST_KEYS * RECORDS_PER_KEY }
    }

    /// How many of the next `records` are to have their keys checked.
    #[inline]
    pub fn wanted_of(&mut self, records: usize) -> usize {
        self.credit += records;
        let wanted = records.min(self.credit / RECORDS_PER_KEY);
        self.credit -= wanted * RECORDS_PER_KEY;
        wanted
    }

    /// Fails if a key that is equal to this one has serialized differently.
    #[inline(never)]
    pub fn check<K: Key>(&self, key: &K) -> Result {
        let (seen, hash) = (self.context.shared::<Mutex<HashMap<K, u64>>>(), hash_of(key));
        let mut seen = lock(&seen);
        match seen.get(key) {
            Some(&other) if other != hash => return Err(unequal_forms(std::any::type_name::<K>()).into()),
            None if seen.len() < MOST_KEYS_KEPT && weigh(key) <= LARGEST_KEY_BYTES => {
                seen.insert(key.clone(), hash);
            }
            _ => {}
        }
        Ok(())
    }
}

fn unequal_forms(key_type: &str) -> Permanent {
    let cause = format!(
        "two keys of type `{key_type}` are equal but serialize differently, so they would count as two keys\n\
         help: bring keys into one form in `key_by`, for instance by writing them in lower case"
    );
    Permanent(cause.into())
}
