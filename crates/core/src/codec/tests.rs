use super::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt::Debug;

fn convert<T: Serialize + DeserializeOwned>(value: &impl Serialize) -> Result<T, String> {
    Encoded::new(value).decode().map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused<T: Serialize + DeserializeOwned + Debug>(value: &impl Serialize, words: &str) {
    let error = convert::<T>(value).unwrap_err();
    assert!(error.contains(words), "{error}");
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Numbers(u128, i128, i8, char),
    Maybe(Option<Option<()>>),
    Branch { children: BTreeMap<(u8, Option<String>), Tree>, weight: f64 },
}

fn trees() -> impl Strategy<Value = Tree> {
    let numbers = (any::<(u128, i128, i8, char)>(), 0..128u32);
    let leaves = prop_oneof![
        Just(Tree::Leaf),
        numbers.prop_map(|((a, b, c, d), shift)| Tree::Numbers(a >> shift, b >> shift, c, d)),
        any::<Option<Option<()>>>().prop_map(Tree::Maybe),
    ];
    leaves.prop_recursive(3, 16, 4, |inner| {
        (prop::collection::btree_map(any::<(u8, Option<String>)>(), inner, 0..4), any::<f64>())
            .prop_map(|(children, weight)| Tree::Branch { children, weight })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn values_come_back_exactly_and_none_that_is_cut_short_is_read(tree in trees(), cut in any::<prop::sample::Index>()) {
        let mut bytes = Vec::new();
        encode_into(&tree, &mut bytes).unwrap();
        prop_assert_eq!(decode::<Tree>(&bytes).unwrap(), tree);
        prop_assert!(decode::<Tree>(&bytes[..cut.index(bytes.len())]).is_err());
    }

    #[test]
    fn floats_keep_every_bit(wide in any::<u64>(), narrow in any::<u32>()) {
        let (a, b): (f64, f32) = convert(&(f64::from_bits(wide), f32::from_bits(narrow))).unwrap();
        prop_assert_eq!((a.to_bits(), b.to_bits()), (wide, narrow));
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Visits {
    count: u32,
    last: Option<Option<u8>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Loose {
    Number(u32),
    Maybe(Option<u32>),
    Visits(Visits),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    loose: Vec<Loose>,
}

#[derive(Debug, Serialize, Deserialize)]
struct OnlyCount {
    count: u32,
}

#[test]
fn flattened_untagged_and_skipped_fields_come_back() {
    let visits = || Visits { count: 1, last: Some(None) };
    for loose in [vec![], vec![Loose::Number(1), Loose::Maybe(Some(1)), Loose::Maybe(None), Loose::Visits(visits())]] {
        let flat = Flat { inner: visits(), loose };
        assert_eq!(convert(&flat), Ok(flat));
    }
}

#[test]
fn fields_may_be_reordered_widened_made_optional_or_added_with_a_default() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Later {
        #[serde(default)]
        added: u8,
        last: Option<Option<u8>>,
        count: Option<u64>,
    }
    assert_eq!(convert(&Visits { count: 7, last: None }), Ok(Later { added: 0, last: None, count: Some(7) }));
}

#[test]
fn whatever_would_be_lost_or_misread_is_refused() {
    assert_refused::<OnlyCount>(&Visits::default(), "in `last`: this saved field is not in the type");
    assert_refused::<Flat<OnlyCount>>(&Flat { inner: Visits::default(), loose: vec![] }, "saved field `last`");
    assert_refused::<Visits>(&(1, None::<u8>), "invalid type: sequence");
    assert_refused::<(u8, u8)>(&(1, 2, 3), "more items");
    assert_refused::<OnlyCount>(&BTreeMap::from([("count", 1u64 << 40)]), "in `count`: invalid value");
    assert_refused::<f32>(&0.1f64, "does not fit");
    assert_refused::<f64>(&(u64::MAX - 1), "does not fit");
}

#[test]
fn a_value_is_migrated_once_and_the_old_type_does_not_read_the_new() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Times<const FACTOR: u32>(u32);
    impl From<u32> for Times<10> {
        fn from(plain: u32) -> Self {
            Times(plain * 10)
        }
    }
    impl From<First> for Times<100> {
        fn from(first: First) -> Self {
            Times(first.0 * 10)
        }
    }
    type First = Migrated<u32, Times<10>>;
    type Second = Migrated<First, Times<100>, 2>;

    let (first, second) = (First::new(Times(30)), Second::new(Times(300)));
    assert_eq!([convert::<First>(&3).unwrap().0, convert::<First>(&first).unwrap().0], [30; 2]);
    for restored in [convert::<Second>(&3), convert(&first), convert(&second)] {
        assert_eq!(restored.unwrap(), second);
    }
    assert_refused::<u32>(&first, "version 1");
    assert_refused::<First>(&second, "version 2");
}

#[test]
fn what_is_too_deep_to_read_is_not_written_and_a_false_length_allocates_nothing() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Nest(Vec<Nest>);
    let nest = |depth| (0..depth).fold(Nest(vec![]), |inner, _| Nest(vec![inner]));
    assert!(convert::<Nest>(&nest(DEEPEST)).is_ok());
    assert!(encode_into(&nest(DEEPEST + 1), &mut Vec::new()).is_err());
    assert!(decode::<Nest>(&[0x81; 100_000]).unwrap_err().to_string().contains("nested"));
    assert!(decode::<Vec<u64>>(&[0x9b, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1]).is_err());
}

#[test]
fn shapes_are_pinned() {
    #[derive(Serialize, Deserialize)]
    struct Path(u8, Option<Box<Path>>);
    assert_eq!(shape_of::<(u32, u64, String, Box<str>)>(), "(u32, u64, string, string)");
    assert_eq!(shape_of::<Visits>(), "{count: u32, last: option<option<u8>>}");
    assert_eq!(shape_of::<(Tree, Vec<i8>, BTreeMap<char, ()>)>(), "(enum, [i8], map<char, ()>)");
    assert_eq!(shape_of::<(std::net::Ipv4Addr, u8)>(), "(string..");
    assert_eq!(shape_of::<Path>(), "(u8, option<(u8, option<(u8, option<(u8, option<>)>)>)>)");
}
