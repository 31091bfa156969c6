//! Makes doctests of the snippets in the README and the book.

macro_rules! pages {
    ($($module:ident $file:literal)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../book/src/", $file))]
            mod $module {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($file),*];
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

pages! {
    architecture "architecture.md"
    asynchronous "async.md"
    batch "batch.md"
    checkpoint_format "checkpoint-format.md"
    checkpoints "checkpoints.md"
    cluster "cluster.md"
    compile_errors "compile-errors.md"
    connectors "connectors.md"
    deployment "deployment.md"
    event_time "event-time.md"
    files "files.md"
    flags "flags.md"
    flink "flink.md"
    introduction "introduction.md"
    iterations "iterations.md"
    joins "joins.md"
    kafka "kafka.md"
    language "language.md"
    metrics "metrics.md"
    monitoring "monitoring.md"
    own_connectors "own-connectors.md"
    performance "performance.md"
    postgres "postgres.md"
    s3 "s3.md"
    simulator "simulator.md"
    stalls "stalls.md"
    state "state.md"
    testing "testing.md"
    tutorial "tutorial.md"
    upgrades "upgrades.md"
    windows "windows.md"
}

#[test]
fn every_page_is_compiled_and_listed() {
    let (summary, readme) = (include_str!("../book/src/SUMMARY.md"), include_str!("../README.md"));
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/book/src")).unwrap() {
        let page = file.unwrap().file_name().into_string().unwrap();
        if page.ends_with(".md") && page != "SUMMARY.md" {
            assert!(PAGES.contains(&&*page), "add {page} to `pages!` in {}", file!());
            assert!(summary.contains(&format!("]({page})")), "add {page} to SUMMARY.md");
            assert!(readme.contains(&format!("](book/src/{page})")), "add {page} to README.md");
        }
    }
}
