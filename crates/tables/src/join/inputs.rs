//! What can be joined with what, and the key that the result has.

use crate::{Grouped, Member, Row, Table, TableKey};
use millstream_core::Data;
use millstream_core::change::Change;
use millstream_core::time::EventTime;
use millstream_operators::Stream;

/// An input of a join: a [`Table`], which is joined on its key, or a [`Grouped`], which is joined on its groups.
pub trait JoinSide: 'static {
    /// What it is joined on.
    type On: TableKey;
    /// What tells the rows with one such value apart.
    type Id: TableKey;
    /// Its rows.
    type Row: Row;
    #[doc(hidden)]
    type Record: Data;

    #[doc(hidden)]
    fn stream(self) -> Stream<Self::Record, EventTime>;

    #[doc(hidden)]
    fn on(record: &Self::Record) -> &Self::On;

    #[doc(hidden)]
    fn into_row(record: Self::Record) -> (Self::Id, Option<Self::Row>);
}

impl<K: TableKey, V: Row> JoinSide for Table<K, V> {
    type On = K;
    type Id = ();
    type Row = V;
    type Record = Change<K, V>;

    fn stream(self) -> Stream<Change<K, V>, EventTime> {
        self.0
    }

    fn on(change: &Change<K, V>) -> &K {
        change.key()
    }

    fn into_row(change: Change<K, V>) -> ((), Option<V>) {
        ((), change.into_parts().2)
    }
}

impl<G: TableKey, K: TableKey, V: Row> JoinSide for Grouped<G, K, V> {
    type On = G;
    type Id = K;
    type Row = V;
    type Record = Member<G, K, V>;

    fn stream(self) -> Stream<Member<G, K, V>, EventTime> {
        self.0
    }

    fn on(member: &Member<G, K, V>) -> &G {
        &member.group
    }

    fn into_row(member: Member<G, K, V>) -> (K, Option<V>) {
        let (key, _, new) = member.change.into_parts();
        (key, new)
    }
}

/// The second input of an inner or left join whose first is `Left`.
#[diagnostic::on_unimplemented(
    message = "`{Left}` cannot be joined with `{Self}`",
    note = "both must be tables, and be joined on the same type: a table on its key, or on what `group_by` gives",
    note = "if only one of them has a `group_by`, put that one first"
)]
pub trait JoinWith<Left: JoinSide>: JoinSide<On = Left::On> {
    /// The key of an inner join.
    type InnerKey: TableKey;
    /// The key of a left join.
    type LeftKey: TableKey;

    #[doc(hidden)]
    fn inner_key(on: &Left::On, left: &Left::Id, right: &Self::Id) -> Self::InnerKey;

    #[doc(hidden)]
    fn left_key(on: &Left::On, left: &Left::Id, right: Option<&Self::Id>) -> Self::LeftKey;
}

/// The second input of a full join whose first is `Left`.
#[diagnostic::on_unimplemented(
    message = "`{Left}` cannot be fully joined with `{Self}`",
    note = "both must be joined on the same type, and either both or neither must have a `group_by`"
)]
pub trait FullJoinWith<Left: JoinSide>: JoinSide<On = Left::On> {
    /// The key of the result.
    type FullKey: TableKey;

    #[doc(hidden)]
    fn full_key(on: &Left::On, left: Option<&Left::Id>, right: Option<&Self::Id>) -> Self::FullKey;
}

#[diagnostic::do_not_recommend]
impl<K: TableKey, A: Row, B: Row> JoinWith<Table<K, A>> for Table<K, B> {
    type InnerKey = K;
    type LeftKey = K;

    fn inner_key(on: &K, (): &(), (): &()) -> K {
        on.clone()
    }

    fn left_key(on: &K, (): &(), _: Option<&()>) -> K {
        on.clone()
    }
}

#[diagnostic::do_not_recommend]
impl<G: TableKey, K: TableKey, A: Row, B: Row> JoinWith<Grouped<G, K, A>> for Table<G, B> {
    type InnerKey = K;
    type LeftKey = K;

    fn inner_key(_: &G, left: &K, (): &()) -> K {
        left.clone()
    }

    fn left_key(_: &G, left: &K, _: Option<&()>) -> K {
        left.clone()
    }
}

#[diagnostic::do_not_recommend]
impl<G: TableKey, KA: TableKey, KB: TableKey, A: Row, B: Row> JoinWith<Grouped<G, KA, A>> for Grouped<G, KB, B> {
    type InnerKey = (KA, KB);
    type LeftKey = (KA, Option<KB>);

    fn inner_key(_: &G, left: &KA, right: &KB) -> (KA, KB) {
        (left.clone(), right.clone())
    }

    fn left_key(_: &G, left: &KA, right: Option<&KB>) -> (KA, Option<KB>) {
        (left.clone(), right.cloned())
    }
}

#[diagnostic::do_not_recommend]
impl<K: TableKey, A: Row, B: Row> FullJoinWith<Table<K, A>> for Table<K, B> {
    type FullKey = K;

    fn full_key(on: &K, _: Option<&()>, _: Option<&()>) -> K {
        on.clone()
    }
}

#[diagnostic::do_not_recommend]
impl<G: TableKey, KA: TableKey, KB: TableKey, A: Row, B: Row> FullJoinWith<Grouped<G, KA, A>> for Grouped<G, KB, B> {
    type FullKey = (Option<KA>, Option<KB>);

    fn full_key(_: &G, left: Option<&KA>, right: Option<&KB>) -> Self::FullKey {
        (left.cloned(), right.cloned())
    }
}
