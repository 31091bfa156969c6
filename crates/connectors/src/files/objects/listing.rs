//! The objects that an `s3://` path stands for, by the rules for local paths.

use super::Object;
use crate::files::paths::is_hidden;
use crate::permanent;
use crate::s3::{Buckets, Listed};
use millstream_core::{BoxError, Result};
use std::io::{self, ErrorKind};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// What the addresses of all objects of a path start with.
pub fn root_of(address: &str) -> &str {
    address.split(WILDCARDS).next().unwrap_or(address)
}

/// An error of the store, which is permanent if trying again cannot help.
pub fn refusal(verb: &str, address: &str, error: io::Error) -> BoxError {
    let text = format!("cannot {verb} {address}: {error}");
    if error.kind() == ErrorKind::Other { text.into() } else { permanent(text) }
}

/// Unless the path `is_watched`, it must have an object, or have held one of the `known` ones.
pub fn list(buckets: &Buckets, address: &str, is_watched: bool, known: &[&str]) -> Result<Vec<Object>> {
    let (bucket, key) = buckets.parse(address)?;
    let (is_pattern, fail) = (key.contains(WILDCARDS), |error| refusal("list", address, error));
    let named = if key.is_empty() || address.ends_with('/') { None } else { bucket.find(&key).map_err(fail)? };
    let mut listed = Vec::new();
    if named.as_ref().is_none_or(|named| named.length == 0) {
        let folder = if key.is_empty() { String::new() } else { format!("{key}/") };
        listed = bucket.list(root_of(&folder)).map_err(fail)?;
        let pattern = is_pattern.then(|| Pattern::new(&key)).transpose()?;
        listed.retain(|object| {
            let below = object.key.strip_prefix(&folder).map(has_no_hidden_name);
            below.unwrap_or_else(|| pattern.as_ref().is_some_and(|pattern| pattern.covers(&object.key)))
        });
        // A console makes an empty object for each folder.
        listed
            .retain(|object| object.length > 0 || object.key.rsplit('/').next().is_some_and(|name| name.contains('.')));
    }
    if listed.is_empty() {
        listed.extend(named);
    }
    if listed.is_empty() && !is_watched && !known.iter().any(|known| known.starts_with(root_of(address))) {
        let problem = if is_pattern { "no object matches" } else { "there is no object at or below" };
        return Err(permanent(format!("{problem} {address}")));
    }
    let object =
        |Listed { key, length, etag }| Object { address: bucket.address_of(&key), length, content: etag, inode: 0 };
    Ok(listed.into_iter().map(object).collect())
}

fn has_no_hidden_name(key: &str) -> bool {
    !key.split('/').any(is_hidden)
}

#[cfg(feature = "glob")]
struct Pattern {
    whole: glob::Pattern,
    /// A wildcard matches no hidden name, unless it follows the mark of one.
    hidden_names: Vec<glob::Pattern>,
}

#[cfg(feature = "glob")]
impl Pattern {
    fn new(key: &str) -> Result<Pattern> {
        let whole =
            glob::Pattern::new(key).map_err(|error| permanent(format!("{key} is no pattern: {}", error.msg)))?;
        let hidden_names =
            key.split('/').filter(|name| is_hidden(name)).filter_map(|name| glob::Pattern::new(name).ok());
        Ok(Pattern { whole, hidden_names: hidden_names.collect() })
    }

    /// Whether it matches `key`, or a folder that holds it.
    fn covers(&self, key: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let mut ends = key.match_indices('/').map(|(end, _)| end).chain([key.len()]);
        let is_allowed = |name: &str| !is_hidden(name) || self.hidden_names.iter().any(|allowed| allowed.matches(name));
        ends.any(|end| self.whole.matches_with(&key[..end], options) && has_no_hidden_name(&key[end..]))
            && key.split('/').all(is_allowed)
    }
}

#[cfg(not(feature = "glob"))]
enum Pattern {}

#[cfg(not(feature = "glob"))]
impl Pattern {
    fn new(key: &str) -> Result<Pattern> {
        Err(permanent(format!("there is no object {key}, and patterns need the feature `glob`")))
    }

    fn covers(&self, _: &str) -> bool {
        match *self {}
    }
}

#[cfg(all(test, feature = "glob"))]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_files_and_folders_and_nothing_hidden() {
        let keys = ["in/a.csv", "in/d=1/a.csv", "in/d=1/_SUCCESS", "in/.tmp/a.csv", "in/_old/b.csv", "inner/a.csv"];
        let covered =
            |pattern| Vec::from_iter(keys.into_iter().filter(|key| Pattern::new(pattern).unwrap().covers(key)));
        assert_eq!(covered("in/*.csv"), ["in/a.csv"]);
        assert_eq!(covered("in/**/*.csv"), ["in/a.csv", "in/d=1/a.csv"]);
        assert_eq!(covered("in/d=?"), ["in/d=1/a.csv"]);
        assert_eq!(covered("in/_*"), ["in/_old/b.csv"]);
    }
}
