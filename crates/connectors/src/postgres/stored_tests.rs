//! What released checkpoints hold of the PostgreSQL sink. These bytes are never written again.

use super::row;
use crate::service::writer::Batch;
use millstream_core::codec::decode;
use std::collections::BTreeMap;

#[test]
fn a_stored_batch_decodes_to_rows_as_they_are_sent() {
    let stored = b"\xa3fwriter\x01fnumber\x02eitems\x81s{\"a\":1.5,\"b\":\"NaN\"}";
    let row = row::encode(&BTreeMap::from([("a", 1.5), ("b", f64::NAN)])).unwrap();
    let Batch { writer, number, items } = decode::<Batch<String>>(stored).unwrap();
    assert_eq!((writer, number, items), (1, 2, vec![row]));
}
