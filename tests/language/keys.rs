use millstream::prelude::*;
use millstream::runtime::KeySelector;
use millstream::runtime::plan::Declaration;
use millstream::stage::Keyed;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Edit {
    id: u64,
    user: String,
}

fn user_of(edit: &Edit) -> &str {
    &edit.user
}

/// The keys of two edits, and whether the first was lent from the record itself.
macro_rules! keys {
    ($($selector:tt)+) => {{
        let fragment = stream!(|edits: Stream<Edit>| -> KeyedStream<Edit, _> { edits.key_by($($selector)+) });
        let input: Stream<Edit> = Stream::from_origin(Declaration::new("input").output(0));
        select_twice(fragment.declare(input).1)
    }};
}

fn select_twice<P: Keyed<Edit>>(keyed: Stream<Edit, Untimed, P>) -> ([P::Key; 2], bool) {
    let mut selector = keyed.partitioning().selector();
    let edits = [Edit { id: 7, user: "a long name".into() }, Edit { id: 8, user: "bo".into() }];
    let address = std::ptr::from_ref(selector.select(&edits[0])).cast::<Edit>();
    let is_lent = edits[..1].as_ptr_range().contains(&address);
    (edits.each_ref().map(|edit| selector.select(edit).clone()), is_lent)
}

#[test]
fn a_field_is_lent_from_the_record() {
    let users = ["a long name".to_owned(), "bo".to_owned()];
    assert_eq!(keys!(|e| e.id), ([7, 8], true));
    assert_eq!(keys!(|e| &e.user), (users.clone(), true));
    assert_eq!(keys!(|e: &Edit| { e.user.clone() }), (users.clone(), true));
    assert_eq!(keys!(|Edit { user, .. }| user), (users, true));
}

#[test]
fn a_computed_key_replaces_the_last_one() {
    let users = ["a long name".to_owned(), "bo".to_owned()];
    assert_eq!(keys!(|e| e.user.as_str()), (users.clone(), false));
    assert_eq!(keys!(user_of), (users.clone(), false));
    assert_eq!(keys!(|e| &e.user[..1]).0, ["a", "b"]);
    assert_eq!(keys!(|&Edit { id, .. }| id % 2).0, [1, 0]);
    assert_eq!(keys!(|e| (&e.user, (e.id, e.user.len()))).0, [(users[0].clone(), (7, 11)), (users[1].clone(), (8, 2))]);
    let offset = 10;
    let shifted = keys!(|e| {
        let e = e.id + offset;
        e * 2
    });
    assert_eq!(shifted.0, [34, 36]);
}

#[test]
fn a_computed_key_is_written_into_the_buffer_of_the_last_one() {
    fn keyed() -> impl Fragment<Edit, KeyedStream<Edit, (String, u64)>> {
        stream!(|edits: Stream<Edit>| edits.key_by(|e| (e.user.as_str(), e.id)))
    }
    let input = Stream::from_origin(Declaration::new("input").output(0));
    let mut selector = keyed().declare(input).1.partitioning().selector();
    let mut capacity = |user: &str| selector.select(&Edit { id: 1, user: user.into() }).0.capacity();
    assert_eq!(capacity("a name that is quite long"), capacity("bo"));
}
