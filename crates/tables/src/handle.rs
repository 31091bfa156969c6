//! The handles of tables, and what lets `stream!` wire them as it does streams.

use millstream_core::change::Change;
use millstream_core::time::EventTime;
use millstream_core::{Data, Key};
use millstream_operators::Stream;
use millstream_operators::guards::HasKey;
use millstream_operators::hint::HasRecords;
use millstream_operators::wiring::{Counted, Handle};
use millstream_runtime::assembly::Node;
use serde::{Deserialize, Serialize};

/// What a table's rows must be. Rows are compared, so that an update which changes nothing goes no further.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the row of a table",
    note = "a row needs `#[derive(Clone, PartialEq, Serialize, Deserialize)]`"
)]
pub trait Row: Data + Clone + PartialEq {}

#[diagnostic::do_not_recommend]
impl<V: Data + Clone + PartialEq> Row for V {}

/// What a table's keys must be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the key of a table",
    note = "a key needs `#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]`"
)]
pub trait TableKey: Key + Ord {}

#[diagnostic::do_not_recommend]
impl<K: Key + Ord> TableKey for K {}

/// At most one row of type `V` for each key of type `K`, as event time goes on.
pub struct Table<K, V>(pub(crate) Stream<Change<K, V>, EventTime>);

/// The rows of a table in groups of type `G`, to be aggregated or joined. See [`Table::group_by`].
pub struct Grouped<G, K, V>(pub(crate) Stream<Member<G, K, V>, EventTime>);

/// A change of a row within its group.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member<G, K, V> {
    pub(crate) group: G,
    pub(crate) change: Change<K, V>,
}

macro_rules! handle {
    ($name:ident<$($generic:ident),+> carries $record:ty, with closures of $shown:ty) => {
        impl<$($generic),+> Clone for $name<$($generic),+> {
            fn clone(&self) -> Self {
                $name(self.0.clone())
            }
        }

        impl<$($generic),+> Handle for $name<$($generic),+> {
            type Record = $record;
        }

        impl<$($generic),+> HasRecords for $name<$($generic),+> {
            type Record = $shown;
        }

        #[diagnostic::do_not_recommend]
        impl<I, O, S, $($generic),+> Counted<1, Node<I, O, S>> for $name<$($generic),+> {
            type Node = Node<I, O, S>;

            fn node(node: Self::Node, code: &'static str) -> Self::Node {
                node.code(code)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($generic),+> HasKey for $name<$($generic),+> {
            type Passed = Self;

            fn pass(self) -> Self {
                self
            }
        }
    };
}

handle!(Table<K, V> carries Change<K, V>, with closures of V);
handle!(Grouped<G, K, V> carries Member<G, K, V>, with closures of V);

/// No table has it.
#[diagnostic::on_unimplemented(
    message = "this takes records that are only appended, but the rows of a table are updated and deleted",
    label = "it would count an updated row twice",
    note = "to aggregate a table, use `.group_by(|key, row| ..).aggregate(..)`",
    note = "for a stream of its inserts, updates and deletes, call `.changes()` or `.transactions()` first"
)]
pub trait Appended {
    /// It stays unknown, so rustc reports nothing further.
    type Refused;
}

macro_rules! refused {
    ($($name:ident($($argument:ident),*))+) => {
        #[doc(hidden)]
        impl<K, V> Table<K, V> {$(
            pub fn $name<$($argument),*>(self $(, _: $argument)*) -> <Self as Appended>::Refused
            where
                Self: Appended,
            {
                unreachable!("nothing implements the trait")
            }
        )+}
    };
}

refused!(sink(A) window(A) window_all(A) aggregate(A) reduce(A) fold(A, B) process(A) union(A) connect(A) dedup());

#[doc(hidden)]
impl<K, V> Table<K, V> {
    pub fn key_by<G, F>(self, _: F) -> <Self as Appended>::Refused
    where
        Self: Appended,
        F: for<'a> Fn(&'a V, &'a mut Option<G>) -> &'a G,
    {
        unreachable!("nothing implements the trait")
    }
}
