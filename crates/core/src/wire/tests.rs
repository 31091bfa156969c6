use super::*;
use crate::codec::Migrated;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fmt::Debug;

fn encoded<T: Serialize>(batch: &[(T, Stamp)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(batch, &mut bytes).unwrap();
    bytes
}

/// Each is sent twice, so that its names come both spelled and by number.
#[track_caller]
fn assert_arrive<T: Data + Clone + Debug + PartialEq>(records: impl IntoIterator<Item = T>) {
    let batch: Vec<_> = records.into_iter().flat_map(|record| vec![(record, Stamp::NONE); 2]).collect();
    assert_eq!(decode::<T>(&encoded(&batch)).unwrap(), batch);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Point,
    Narrow(u8, u16, u32, i8, i16, i32, bool, char),
    Wide { unsigned: (u64, u128), signed: (i64, i128), floats: (f32, f64) },
    Nested(Option<Option<()>>),
    Many(Vec<u8>, BTreeMap<(u8, bool), String>),
}

fn shapes() -> impl Strategy<Value = Shape> {
    prop_oneof![
        Just(Shape::Point),
        any::<(u8, u16, u32, i8, i16, i32, bool, char)>()
            .prop_map(|(a, b, c, d, e, f, g, h)| Shape::Narrow(a, b, c, d, e, f, g, h)),
        any::<((u64, u128), (i64, i128), (f32, f64))>().prop_map(|(unsigned, signed, floats)| Shape::Wide {
            unsigned,
            signed,
            floats
        }),
        any::<Option<Option<()>>>().prop_map(Shape::Nested),
        any::<(Vec<u8>, BTreeMap<(u8, bool), String>)>().prop_map(|(bytes, map)| Shape::Many(bytes, map)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn batches_arrive_exactly_and_damage_never_panics(
        batch in prop::collection::vec((shapes(), (0..3i64).prop_map(Stamp::at)), 0..6),
        (place, byte) in any::<(prop::sample::Index, u8)>(),
    ) {
        let mut bytes = encoded(&batch);
        prop_assert_eq!(decode::<Shape>(&bytes).unwrap(), batch);
        prop_assert!(decode::<Shape>(&bytes[..place.index(bytes.len())]).is_err());
        *place.get_mut(&mut bytes) = byte;
        let _ = decode::<Shape>(&bytes);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Empty,
    Holding { shape: Shape, maybe: Option<Value> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Address(std::net::IpAddr),
    Tagged(Tagged),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t", content = "c")]
enum Adjacent {
    Nothing,
    Bytes(serde_bytes::ByteBuf),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Awkward {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(flatten)]
    rest: Tagged,
}

#[test]
fn types_that_positional_codecs_get_wrong_arrive_exactly() {
    let holding = |shape, maybe| Tagged::Holding { shape, maybe };
    let tagged = [
        Tagged::Empty,
        holding(Shape::Point, None),
        holding(Shape::Nested(Some(None)), Some(Value::Null)),
        holding(Shape::Narrow(1, 2, 3, -4, -5, -6, true, 'é'), Some(json!({"a": [1, -2, 0.5, "b", null]}))),
    ];
    assert_arrive(tagged.clone().map(|rest| Awkward { note: (rest == Tagged::Empty).then(|| "n".into()), rest }));
    assert_arrive(tagged.map(Untagged::Tagged).into_iter().chain([Untagged::Number(-1)]));
    assert_arrive([Untagged::Address([127, 0, 0, 1].into())]);
    assert_arrive([Adjacent::Nothing, Adjacent::Bytes(vec![0, 255].into())]);
    assert_arrive([Migrated::<u8, u64, 3>::new(1 << 40)]);
    assert_arrive([(), ()]);
}

#[test]
fn a_batch_may_have_more_names_than_there_are_numbers_for() {
    struct Variant(&'static str);
    impl Serialize for Variant {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_unit_variant("Many", 0, self.0)
        }
    }
    let names: Vec<&str> = (0..300).map(|number| &*number.to_string().leak()).collect();
    let batch: Vec<_> = names.repeat(2).into_iter().map(|name| (Variant(name), Stamp::NONE)).collect();
    assert!(decode::<String>(&encoded(&batch)).unwrap().iter().map(|(name, _)| name).eq(names.repeat(2)));
}

#[test]
fn a_field_that_would_be_lost_is_an_error() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Lossy {
        #[serde(skip_deserializing)]
        count: u8,
    }
    let error = decode::<Lossy>(&encoded(&[(Lossy { count: 1 }, Stamp::NONE)])).unwrap_err();
    assert!(error.to_string().contains("would be lost"), "{error}");
}
