//! What released checkpoints hold of Kafka's source and sink. These bytes are never written again.

use super::message::{Message, Origin, Packed};
use super::offsets::{Partition, Position, Stop};
use crate::service::writer::Batch;
use millstream_core::codec::decode;
use millstream_io::source::SplitId;

#[test]
fn a_stored_split_names_its_partition() {
    let (split, partition) = (SplitId("readings/3".into()), Partition { topic: "readings".into(), number: 3 });
    assert_eq!((Partition::of(&split), partition.split()), (Ok(partition), split));
}

#[test]
fn stored_positions_decode() {
    let stored = b"\x82\xa2dnext\xc7\x07dstop\xc7\xa2fbefore\tkwas_reached\xf5\xa2dnext\xf6dstop\xf6";
    let expected = [
        Position { next: Some(7), stop: Some(Stop { before: 9, was_reached: true }), topic_id: None },
        Position::default(),
    ];
    assert_eq!(decode::<Vec<Position>>(stored).unwrap(), expected);
}

#[test]
fn a_stored_batch_decodes() {
    let stored = b"\xa3fwriter\x01fnumber\x02eitems\x82\xa4ckey\xc7Akevalue\xc7Avgheaders\x82\x82ah\xc7Ax\x82ai\xf6\
        itimestamp\xc7\x05\xa0";
    let bytes = |text: &str| Some(text.as_bytes().to_vec().into());
    let headers = vec![("h".into(), bytes("x")), ("i".into(), None)];
    let full = Packed { key: bytes("k"), value: bytes("v"), headers, timestamp: Some(5) };
    let Batch { writer, number, items } = decode::<Batch<Packed>>(stored).unwrap();
    assert_eq!((writer, number, items), (1, 2, vec![full, Packed::default()]));
}

#[test]
fn a_stored_message_decodes() {
    let stored = b"\xa5ckey\xc7Akevalue\xc7\x06gheaders\x81\x82ah\xc7\x81\x01itimestamp\xc7\x05forigin\xc7\xa3et\
        opicatipartition\x03foffset\x04";
    let origin = Some(Origin { topic: "t".into(), partition: 3, offset: 4 });
    let headers = vec![("h".into(), Some(vec![1]))];
    let expected = Message { key: Some(b"k".to_vec()), value: Some(6), headers, timestamp: Some(5), origin };
    assert_eq!(decode::<Message<u32>>(stored).unwrap(), expected);
}
