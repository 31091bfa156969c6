//! Reads the input with and without the fast path, writes its records both ways, and fails at any difference.
//!
//! Run it with `cargo +nightly fuzz run csv_reader -- -dict=fuzz/formats.dict -max_len=600`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| millstream_connectors::agreement::check_csv(input));
