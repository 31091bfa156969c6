//! Tells from the names of files which log they belong to.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The rule that gives the log of a rotated file. A rule of the user's must not change the auto traits of the source.
#[derive(Clone, Default)]
pub struct Rotation(Option<Arc<AssertUnwindSafe<Box<dyn Fn(&str) -> Option<String> + Send + Sync>>>>);

impl Rotation {
    pub fn by(rule: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Rotation {
        Rotation(Some(Arc::new(AssertUnwindSafe(Box::new(rule)))))
    }

    pub fn is_usual(&self) -> bool {
        self.0.is_none()
    }

    /// The name of the log that the file called `name` belongs to, which may be that very name.
    pub fn log_name(&self, name: &str) -> String {
        let name = without_compression(name);
        match &self.0 {
            Some(rule) => (rule.0)(name).unwrap_or_else(|| name.into()),
            None => split_name(name).0.into(),
        }
    }

    pub fn log_of(&self, file: &Path) -> PathBuf {
        file.with_file_name(self.log_name(name_of(file)))
    }
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn without_compression(name: &str) -> &str {
    name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(name)
}

/// Parts `app.log.2.gz` or `app.log-20250301` into `app.log` and its suffix.
pub fn split_name(name: &str) -> (&str, &str) {
    let name = without_compression(name);
    let starts_suffix = |&(at, mark): &(usize, &str)| {
        let (stem, suffix) = (&name[..at], &name[at + 1..]);
        let is_count_or_date = suffix.starts_with(|c: char| c.is_ascii_digit())
            && suffix.bytes().all(|byte| byte.is_ascii_digit() || b"-_.".contains(&byte));
        !stem.is_empty() && (is_count_or_date || suffix == "old") && (mark == "." || stem.contains('.'))
    };
    let found = name.match_indices(['.', '-']).find(starts_suffix).filter(|_| !ends_in_address(name));
    found.map_or((name, ""), |(at, _)| (&name[..at], &name[at + 1..]))
}

/// As `host-10.0.0.1` does.
fn ends_in_address(name: &str) -> bool {
    let ending = name.rsplit(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
    ending.trim_start_matches('.').parse::<std::net::Ipv4Addr>().is_ok()
}

/// A name with each of its numbers left open, so that all the names which one rotator gives have the same shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape(Vec<String>);

impl Shape {
    pub fn of(name: &str) -> Shape {
        let mut parts = Vec::from_iter(without_compression(name).split(|c: char| c.is_ascii_digit()).map(String::from));
        parts.dedup_by(|part, before| part.is_empty() && before.is_empty());
        let last = parts.len() - 1;
        let is_kept = |(at, part): &(usize, String)| !part.is_empty() || *at == 0 || *at == last;
        Shape(parts.into_iter().enumerate().filter(is_kept).map(|(_, part)| part).collect())
    }
}

/// Whether `name` is that of `log` with a number put in, as `app-2025-03-01-1.log` is for `app.log`.
pub fn is_numbered_form(name: &str, log: &str) -> bool {
    let (stem, extension) = log.split_at(log.rfind('.').unwrap_or(log.len()));
    let middle = without_compression(name).strip_prefix(stem).and_then(|rest| rest.strip_suffix(extension));
    middle.is_some_and(|middle| {
        middle.contains(|c: char| c.is_ascii_digit()) && middle.bytes().all(|byte| b"0123456789-_.:T".contains(&byte))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_belong_to_their_log_and_numbered_ones_do_not() {
        for name in
            ["app.log", "app.log.1", "app.log.12.gz", "app.log-20250301.zst", "app.log.2025-03-01", "app.log.old"]
        {
            assert_eq!(split_name(name).0, "app.log");
        }
        for name in ["part-0001", "app-1.log", "2025-03-01.csv", "v1.2.csv", "host-10.0.0.1", "log.192.168.1.20"] {
            assert_eq!(split_name(name).0, name);
        }
    }

    #[test]
    fn names_have_one_shape_if_they_differ_only_in_numbers_and_compression() {
        assert_eq!(Shape::of("app-2025-03-01-9.log"), Shape::of("app-2025-03-02-10.log.gz"));
        assert_eq!(Shape::of("9.log_1"), Shape::of("10.log_200"));
        assert_ne!(Shape::of("app-1.log"), Shape::of("app-1-1.log"));
        assert_ne!(Shape::of("app1.log"), Shape::of("app.log"));
    }
}
