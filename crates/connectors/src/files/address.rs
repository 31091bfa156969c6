//! Tells the paths that are addresses in a store, such as `s3://bucket/folder`, from those of local files.

use crate::permanent;
use millstream_core::Result;
use std::path::{Path, PathBuf};

pub const S3: &str = "s3://";

/// The text of `path`, if it is an address that this build can use.
#[cfg(feature = "s3")]
pub fn s3_address(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.starts_with(S3))
}

fn scheme_of(path: &Path) -> Option<(&str, &str)> {
    let is_scheme = |name: &str| name.len() > 1 && name.chars().all(|letter| letter.is_ascii_alphanumeric());
    path.to_str()?.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
}

/// Refuses an address, which would otherwise be taken for a local folder with an odd name.
pub fn require_local(path: &Path) -> Result {
    let cause = match scheme_of(path) {
        None => return Ok(()),
        Some(("s3", _)) if cfg!(feature = "s3") => {
            "an object in S3 cannot grow, so use `watch` in place of `follow`".into()
        }
        Some(("s3", _)) => format!("an `{S3}` path needs millstream's feature `s3`"),
        Some((scheme, _)) => format!("a `{scheme}://` address cannot be used; give a local path or `{S3}`"),
    };
    Err(permanent(format!("{}: {cause}", shown(path))))
}

/// A path for messages. A wrong address may have keys in it, which are left out.
pub fn shown(path: &Path) -> String {
    let Some((scheme, rest)) = scheme_of(path) else { return path.display().to_string() };
    let has_keys = rest.split('/').next().is_some_and(|bucket| bucket.contains([':', '@']));
    let rest =
        if has_keys { format!("***@{}", rest.rsplit_once('@').map_or("", |(_, rest)| rest)) } else { rest.into() };
    match rest.split_once('?') {
        Some((start, query)) if query.contains('=') => format!("{scheme}://{start}?***"),
        _ => format!("{scheme}://{rest}"),
    }
}

/// What a source of files says of itself in a plan.
pub fn describe(format: &str, paths: &[PathBuf]) -> String {
    match paths {
        [only] => format!("{format} from {}", shown(only)),
        paths => format!("{format} from {} paths", paths.len()),
    }
}

/// The method `s3_setting` of a source or sink whose `Buckets` are in these fields.
macro_rules! s3_setting {
    ($($field:ident).+) => {
        /// Overrides an `AWS_*` environment variable for the `s3://` paths of this connector alone; see
        /// [`Folder::setting`](crate::s3::Folder::setting).
        #[cfg(feature = "s3")]
        pub fn s3_setting(mut self, name: &str, value: impl Into<crate::Secret>) -> Self {
            self.$($field).+.set(name, value.into());
            self
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_in_an_address_are_not_shown() {
        let paths = ["s3://name:se/cret@jobs/a", "s3://jobs/a?secret=1", "s3://jobs/me@home/2025-0?", "a@b:c"];
        let expected = ["s3://***@jobs/a", "s3://jobs/a?***", "s3://jobs/me@home/2025-0?", "a@b:c"];
        assert_eq!(paths.map(|path| shown(Path::new(path))), expected);
        assert!(require_local(Path::new("gs://a/b")).is_err() && require_local(Path::new("c://a")).is_ok());
    }
}
