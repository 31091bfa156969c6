//! Aggregates the groups of a table. It keeps no row: the changes of each timestamp wait as an accumulator.

use crate::aggregates::Retractable;
use crate::deferred::{Deferred, Deferring, Times};
use crate::sorted_map::{Entries, Paging, SortedMap};
use crate::{Grouped, Member, Row, Table, TableKey};
use millstream_core::change::Change;
use millstream_core::key_groups::KeyGroup;
use millstream_core::plan::{Declaration, StateSpec};
use millstream_core::{Result, Timestamp};
use millstream_state::{Pages, SharedTable};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

impl<G: TableKey, K: TableKey, V: Row> Grouped<G, K, V> {
    /// A table with a row for each group that has any.
    #[track_caller]
    pub fn aggregate<A: Retractable<V>>(
        self,
        aggregate: A,
    ) -> (node!(Member<G, K, V> => Change<G, A::Output>), Table<G, A::Output>) {
        let layout = format!("retractable accumulators ({})", aggregate.describe());
        let declaration = Declaration::new("aggregate").state(StateSpec::keyed::<G>(layout));
        let (node, changes) = self.0.key_by(|member, _| &member.group).then(declaration, move |context| {
            let groups = Groups { aggregate: aggregate.clone(), pages: Pages::new(context), types: PhantomData };
            Deferred::operator(groups, context)
        });
        (node, Table(changes))
    }
}

/// A number of rows, and their accumulator.
type Tally<A> = (i64, A);

/// The names of these fields are part of the stored format.
#[derive(Serialize, Deserialize)]
struct Group<A, U> {
    total: Tally<A>,
    result: Option<U>,
    waiting: SortedMap<Timestamp, Tally<A>>,
}

impl<A: Default, U> Default for Group<A, U> {
    fn default() -> Self {
        Group { total: Tally::default(), result: None, waiting: SortedMap::default() }
    }
}

struct Groups<G, K, V, A: Retractable<V>> {
    aggregate: A,
    pages: Pages<Entries<Timestamp, Tally<A::Accumulator>>>,
    types: PhantomData<(G, K, V)>,
}

impl<G: TableKey, K: TableKey, V: Row, A: Retractable<V>> Deferring for Groups<G, K, V, A> {
    type In = Member<G, K, V>;
    type Out = Change<G, A::Output>;
    type Key = G;
    type State = Group<A::Accumulator, A::Output>;

    #[inline]
    fn key_of(member: &Member<G, K, V>) -> Option<&G> {
        Some(&member.group)
    }

    fn is_empty(group: &Self::State) -> bool {
        group.total.0 == 0 && group.waiting.is_empty()
    }

    fn pages(&self) -> SharedTable {
        self.pages.shared()
    }

    #[inline]
    fn defer(&mut self, member: Member<G, K, V>, times: Times, key: &G, group: &mut Self::State) -> Result {
        let (_, old, new) = member.change.into_parts();
        group.waiting.update(&Paging::whole(&self.pages, &|| KeyGroup::of(key)), times.effective, |tally| {
            let (mut rows, mut accumulator) = tally.unwrap_or_default();
            for (row, weight) in [(old, -1), (new, 1)] {
                if let Some(row) = row {
                    rows += weight;
                    self.aggregate.add(&mut accumulator, &row, weight);
                }
            }
            Some((rows, accumulator))
        })
    }

    fn next_time(&self, key: &G, group: &Self::State) -> Result<Option<Timestamp>> {
        group.waiting.first_key(&Paging::whole(&self.pages, &|| KeyGroup::of(key)))
    }

    #[inline]
    fn apply(&mut self, time: Timestamp, key: &G, group: &mut Self::State, emit: impl FnMut(Self::Out)) -> Result {
        let due = group.waiting.pop_first_if(&Paging::whole(&self.pages, &|| KeyGroup::of(key)), |at| *at <= time)?;
        let Some((_, (rows, accumulator))) = due else { return Ok(()) };
        group.total.0 += rows;
        self.aggregate.merge(&mut group.total.1, accumulator);
        let rows = u64::try_from(group.total.0).ok().filter(|rows| *rows > 0);
        let new = rows.map(|rows| self.aggregate.finish(&group.total.1, rows)).transpose()?;
        if new != group.result {
            let old = std::mem::replace(&mut group.result, new.clone());
            Change::between(key.clone(), old, new).into_iter().for_each(emit);
        }
        Ok(())
    }
}
