//! Compiles each case. `TRYBUILD=overwrite cargo test -p millstream-ui-tests` records new messages.

use std::fs;

#[test]
fn the_compiler_says_what_is_recorded() {
    let cases = trybuild::TestCases::new();
    cases.pass("pass/*.rs");
    cases.compile_fail("fail/*.rs");
}

#[test]
fn one_mistake_gives_one_error_on_the_marked_line() {
    let paths = fs::read_dir("fail").unwrap().map(|entry| entry.unwrap().path());
    let cases = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs")));
    assert!(cases.len() >= 30);
    let is_right = |case: &&std::path::PathBuf| {
        let (code, said) =
            (fs::read_to_string(case).unwrap(), fs::read_to_string(case.with_extension("stderr")).unwrap());
        let marked = code.lines().position(|line| line.ends_with("// here")).map_or(0, |index| index + 1);
        let place = said.lines().find_map(|line| line.trim().strip_prefix("--> ")).unwrap_or_default();
        said.lines().filter(|line| line.starts_with("error")).count() == 1
            && place.starts_with(&format!("{}:{marked}:", case.display()))
    };
    assert_eq!(Vec::from_iter(cases.iter().filter(|case| !is_right(case))), Vec::<&std::path::PathBuf>::new());
}
