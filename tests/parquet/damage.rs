//! Files that are cut, damaged, or claim absurd sizes.

use crate::services::assert_says;
use crate::support::{Tick, refusal, try_read, written_by};
use millstream::prelude::*;
use std::fs;

const TICKS: &str = "table = pa.table(dict(id=range(50), name=[f'n{n % 7}' for n in range(50)]))\n";

#[test]
fn a_cut_file_and_one_of_another_format_are_refused_by_name() {
    let folder = written_by(&format!("{TICKS}pq.write_table(table, 'file')"));
    let path = folder.path().join("file");
    let whole = fs::read(&path).unwrap();
    for cut in [&whole[..0], &whole[..4], &whole[..whole.len() / 2], &whole[..whole.len() - 1], b"id,name\n1,a\n"] {
        fs::write(&path, cut).unwrap();
        assert_says(refusal::<Tick>(&path), "file: it is cut short, or is not a Parquet file");
    }
    fs::write(&path, [&whole[..whole.len() - 8], &[0xFF; 4], b"PAR1"].concat()).unwrap();
    assert_says(refusal::<Tick>(&path), "claims a footer of 4294967295");
    fs::write(&path, [&whole[..20], &whole[400..]].concat()).unwrap();
    assert_says(refusal::<Tick>(&path), "is damaged");
}

#[test]
fn a_page_that_claims_a_gigabyte_is_refused_before_it_is_allocated() {
    let folder = written_by(&format!("{TICKS}pq.write_table(table, 'file')"));
    let path = folder.path().join("file");
    let mut bytes = fs::read(&path).unwrap();
    bytes[4..14].copy_from_slice(&[0x15, 4, 0x15, 0xFE, 0xFF, 0xFF, 0xFF, 0x07, 0x15, 0x20]);
    fs::write(&path, bytes).unwrap();
    assert_says(refusal::<Tick>(&path), "a page of 16 bytes claims to unpack to 1073741823");
}

/// With checksums on its pages, only the footer and the page headers can be changed unnoticed.
#[test]
fn no_changed_byte_ends_the_process_or_gives_an_error_that_lacks_the_file() {
    let script = "pq.write_table(table, 'file', write_page_checksum=True, write_statistics=False, store_schema=False)";
    let folder = written_by(&format!("{TICKS}{script}"));
    let path = folder.path().join("file");
    let (whole, mut refused) = (fs::read(&path).unwrap(), 0);
    for (place, byte) in (0..whole.len()).flat_map(|place| [(place, 0xFF), (place, whole[place] ^ 2)]) {
        fs::write(&path, [&whole[..place], &[byte], &whole[place + 1..]].concat()).unwrap();
        if let Err(error) = try_read(files::parquet::<Tick>(&path)) {
            assert_says(format!("byte {place}: {error}"), "/file: ");
            refused += 1;
        }
    }
    assert!(refused > whole.len(), "{refused}");
}
