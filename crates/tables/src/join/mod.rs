//! Declares the joins of tables, which have no time bound.

mod inputs;
mod logic;
mod rows;

pub use inputs::{FullJoinWith, JoinSide, JoinWith};

use crate::deferred::Deferred;
use crate::{Grouped, Row, Table, TableKey};
use logic::{Joining, Kind};
use millstream_core::change::Change;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_operators::extension::{join_inputs, pair};
use millstream_runtime::input::WatermarkMode;

macro_rules! joins {
    ($side:ident<$($generic:ident: $bound:ident),+>) => {
        impl<$($generic: $bound),+> $side<$($generic),+> {
            /// A row for each pair of rows that are joined on equal values.
            #[track_caller]
            pub fn join<R: JoinWith<Self>, U: Row, F>(
                self,
                right: R,
                join: F,
            ) -> (node!(<Self as JoinSide>::Record, R::Record => Change<R::InnerKey, U>), Table<R::InnerKey, U>)
            where
                F: Fn(&V, &R::Row) -> U + Clone + Send + 'static,
            {
                let row = move |left: Option<&V>, right: Option<&R::Row>| Some(join(left?, right?));
                declare(Kind::Inner, self, right, |on, left, right| Some(R::inner_key(on, left?, right?)), row)
            }

            /// Like `join`, with a further row for each row of the first table that has no partner.
            #[track_caller]
            pub fn left_join<R: JoinWith<Self>, U: Row, F>(
                self,
                right: R,
                join: F,
            ) -> (node!(<Self as JoinSide>::Record, R::Record => Change<R::LeftKey, U>), Table<R::LeftKey, U>)
            where
                F: Fn(&V, Option<&R::Row>) -> U + Clone + Send + 'static,
            {
                let row = move |left: Option<&V>, right: Option<&R::Row>| Some(join(left?, right));
                declare(Kind::Left, self, right, |on, left, right| Some(R::left_key(on, left?, right)), row)
            }

            /// Like `join`, with a further row for each row of either table that has no partner.
            #[track_caller]
            pub fn full_join<R: FullJoinWith<Self>, U: Row, F>(
                self,
                right: R,
                join: F,
            ) -> (node!(<Self as JoinSide>::Record, R::Record => Change<R::FullKey, U>), Table<R::FullKey, U>)
            where
                F: Fn(Option<&V>, Option<&R::Row>) -> U + Clone + Send + 'static,
            {
                let row = move |left: Option<&V>, right: Option<&R::Row>| Some(join(left, right));
                declare(Kind::Full, self, right, |on, left, right| Some(R::full_key(on, left, right)), row)
            }
        }
    };
}

joins!(Table<K: TableKey, V: Row>);
joins!(Grouped<G: TableKey, K: TableKey, V: Row>);

#[track_caller]
fn declare<L: JoinSide, R: JoinSide<On = L::On>, K: TableKey, U: Row, KeyOf, RowOf>(
    kind: Kind,
    left: L,
    right: R,
    key_of: KeyOf,
    row_of: RowOf,
) -> (node!(L::Record, R::Record => Change<K, U>), Table<K, U>)
where
    KeyOf: Fn(&L::On, Option<&L::Id>, Option<&R::Id>) -> Option<K> + Clone + Send + 'static,
    RowOf: Fn(Option<&L::Row>, Option<&R::Row>) -> Option<U> + Clone + Send + 'static,
{
    let layout = format!("the rows of both sides of a {}", kind.name());
    let declaration = Declaration::new(kind.name()).state(StateSpec::keyed::<L::On>(layout));
    let inputs =
        pair(left.stream().key_by(|record, _| L::on(record)), right.stream().key_by(|record, _| R::on(record)));
    let (node, changes) = join_inputs(inputs, WatermarkMode::OwnValve, declaration, move |context| {
        Deferred::operator(Joining::<L, R, _, _>::new(kind, key_of.clone(), row_of.clone(), context), context)
    });
    (node, Table(changes))
}
