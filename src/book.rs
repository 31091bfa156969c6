//! Makes doctests of the snippets in the README and the book.

/// The pages in brackets have snippets that need features. CI compiles only those a second time, with all features.
macro_rules! pages {
    ([$($gated_module:ident $gated_file:literal)*] $($module:ident $file:literal)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../book/src/", $gated_file))]
            mod $gated_module {}
        )*
        $(
            #[cfg(all(doctest, not(only_pages_with_features)))]
            #[doc = include_str!(concat!("../book/src/", $file))]
            mod $module {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($gated_file,)* $($file),*];
        #[cfg(test)]
        const PAGES_WITH_FEATURES: &[&str] = &[$($gated_file),*];
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

pages! {
    [
        asynchronous "async.md"
        embedding "embedding.md"
        kafka "kafka.md"
        parquet "parquet.md"
        postgres "postgres.md"
        replication "replication.md"
        s3 "s3.md"
        s3_files "s3-files.md"
        schemas "schemas.md"
    ]
    adding_a_stage "adding-a-stage.md"
    architecture "architecture.md"
    backfill "backfill.md"
    batch "batch.md"
    checkpoint_format "checkpoint-format.md"
    checkpoint_protocol "checkpoint-protocol.md"
    checkpoints "checkpoints.md"
    cluster "cluster.md"
    compatibility "compatibility.md"
    compile_errors "compile-errors.md"
    concepts "concepts.md"
    connectors "connectors.md"
    deployment "deployment.md"
    disk "disk.md"
    editing "editing.md"
    event_time "event-time.md"
    expansion "expansion.md"
    features "features.md"
    files "files.md"
    formats "formats.md"
    writing_files "writing-files.md"
    flags "flags.md"
    flink "flink.md"
    introduction "introduction.md"
    iterations "iterations.md"
    joins "joins.md"
    language "language.md"
    limits "limits.md"
    health "health.md"
    live_loops "live-loops.md"
    tables "tables.md"
    metrics "metrics.md"
    monitoring "monitoring.md"
    own_connectors "own-connectors.md"
    patterns "patterns.md"
    performance "performance.md"
    recipes "recipes.md"
    simulator "simulator.md"
    stages "stages.md"
    stalls "stalls.md"
    state "state.md"
    testing "testing.md"
    tutorial_changes "tutorials/changes.md"
    tutorial_crashes "tutorials/crashes.md"
    tutorial_event_time "tutorials/event-time.md"
    tutorial_first_pipeline "tutorials/first-pipeline.md"
    tutorial_iterations "tutorials/iterations.md"
    tutorial_joins "tutorials/joins.md"
    tutorial_kafka "tutorials/kafka.md"
    tutorial_kafka_to_postgres "tutorials/kafka-to-postgres.md"
    tutorial_several_machines "tutorials/several-machines.md"
    tutorial_state "tutorials/state.md"
    tutorial_testing "tutorials/testing.md"
    upgrades "upgrades.md"
    windows "windows.md"
}

#[cfg(test)]
mod tests {
    use super::{PAGES, PAGES_WITH_FEATURES};
    use clap::Args;
    use std::fs;
    use std::path::Path;

    fn read(page: &str) -> String {
        fs::read_to_string(Path::new("book/src").join(page)).unwrap()
    }

    #[test]
    fn every_page_is_compiled_and_listed() {
        let summary = read("SUMMARY.md");
        for folder in ["", "tutorials/"] {
            for file in fs::read_dir(format!("book/src/{folder}")).unwrap() {
                let page = format!("{folder}{}", file.unwrap().file_name().display());
                if page.ends_with(".md") && page != "SUMMARY.md" {
                    assert!(PAGES.contains(&&*page), "add {page} to `pages!` in {}", file!());
                    let needs_features = read(&page).contains("#[cfg(feature");
                    assert_eq!(PAGES_WITH_FEATURES.contains(&&*page), needs_features, "move {page} in `pages!`");
                    assert!(summary.contains(&format!("]({page})")), "add {page} to SUMMARY.md");
                }
            }
        }
    }

    /// rustdoc cannot follow an `#include`, so such a block is marked `rs`, which only mdBook takes for Rust.
    #[test]
    fn no_rust_block_escapes_the_compiler() {
        const COMPILED: [&str; 3] = ["book/programs/src/bin", "examples", "ui-tests/fail"];
        for page in PAGES.iter().chain(&["../../README.md"]) {
            for block in read(page).split("```").skip(1).step_by(2) {
                let (language, code) = block.split_once('\n').unwrap();
                assert!(language == "rust" || !language.starts_with("rust"), "{page} has a block marked {language}");
                if language == "rs" {
                    let target = code.strip_prefix("{{#include ").and_then(|rest| rest.strip_suffix("}}\n"));
                    let target = target.unwrap_or_else(|| panic!("in {page}, mark this `rust`:\n{code}"));
                    let (file, anchor) = target.split_once(':').unwrap_or((target, ""));
                    let file = Path::new("book/src").join(page).with_file_name(file).canonicalize().unwrap();
                    assert!(COMPILED.iter().any(|folder| file.starts_with(fs::canonicalize(folder).unwrap())));
                    let has_anchor = fs::read_to_string(file).unwrap().contains(&format!("ANCHOR: {anchor}\n"));
                    assert!(anchor.is_empty() || has_anchor, "{page} includes {target}, which has no such anchor");
                }
            }
        }
    }

    #[test]
    fn every_flag_is_listed() {
        let (page, command) = (read("flags.md"), crate::Options::augment_args(clap::Command::new("job")));
        for flag in command.get_arguments().filter_map(clap::Arg::get_long) {
            assert!([' ', '`'].iter().any(|end| page.contains(&format!("`--{flag}{end}"))), "add {flag} to flags.md");
        }
    }

    #[test]
    fn the_files_that_the_architecture_names_exist() {
        for page in ["architecture.md", "adding-a-stage.md", "checkpoint-protocol.md", "expansion.md"] {
            let text = read(page);
            let prose = String::from_iter(text.split("```").step_by(2));
            for path in prose.split('`').filter(|code| code.ends_with(".rs") && code.contains('/')) {
                assert!(Path::new(path).exists(), "{page} names {path}");
            }
        }
    }
}
