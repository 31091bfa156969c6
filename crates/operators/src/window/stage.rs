//! The stage of an aggregating window, which picks its path when it is attached.

use super::functions::Incremental;
use super::general::WindowLogic;
use super::late_panes::LatePaneLogic;
use super::panes::{Contribution, ContributionKey, PaneLogic};
use super::pre_aggregate::PreAggregate;
use super::two_level::TwoLevel;
use super::{Grid, Trigger, WindowAssigner, WindowResult, WindowSpec};
use crate::aggregate::Aggregate;
use crate::late::LatePolicy;
use crate::transform::Map;
use millstream_core::{Data, KeySelector, Span};
use millstream_runtime::assembly::{Assembly, Stage};
use millstream_runtime::chain::{Both, Chains, Choice, Link, Port, Possibility, Possible, Void, cut};
use millstream_runtime::exchange::ByKey;
use millstream_state::KeyedOperator;
use std::marker::PhantomData;

/// The case that windows share panes, or with `SHARES` false that they do not. Most stages compile only one.
pub(super) struct Path<const SHARES: bool, T, A, Tr, G>(PhantomData<(T, A, Tr, G)>);

impl<const SHARES: bool, T: 'static, A: WindowAssigner<T>, Tr: Trigger<T>, G: Aggregate<T>> Possibility
    for Path<SHARES, T, A, Tr, G>
{
    const IS_POSSIBLE: bool = match (Tr::IS_DEFAULT && G::IS_ORDER_INSENSITIVE, A::IS_EVENT_TIME_GRID) {
        (false, _) => !SHARES,
        (true, Some(is_grid)) => is_grid == SHARES,
        (true, None) => true,
    };
}

#[derive(Clone)]
pub(super) struct AggregateStage<Sel, A, Tr, G, L> {
    pub selector: Sel,
    pub spec: WindowSpec<A, Tr, L>,
    pub aggregate: G,
    /// The windows, if they share panes.
    pub panes: Option<Grid>,
    pub pre_aggregates: bool,
}

impl<T: Data, Sel, A, Tr, G, L: LatePolicy> Stage<Port<T>, Port<WindowResult<Sel::Key, G::Output>, L::Ports<T>>>
    for AggregateStage<Sel, A, Tr, G, L>
where
    Sel: KeySelector<T>,
    A: WindowAssigner<T>,
    Tr: Trigger<T>,
    G: Aggregate<T>,
{
    fn attach<N: Chains<Port<WindowResult<Sel::Key, G::Output>, L::Ports<T>>>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<Port<T>> + use<T, Sel, A, Tr, G, L, N> {
        let (context, selector, aggregate) = (assembly.context(), self.selector.clone(), self.aggregate.clone());
        let chain = match self.panes {
            None if <Path<false, T, A, Tr, G>>::IS_POSSIBLE => {
                let logic = WindowLogic::new(selector.clone(), &self.spec, Incremental(aggregate), &context);
                let spent = Some(logic.spent.clone());
                let chain = Link::new(context.clone(), TwoLevel::new(logic, Default::default(), &context), next);
                Choice::First(Possible::<Path<false, T, A, Tr, G>, _>::new(assembly.shuffle_and_return(
                    ByKey(selector),
                    chain,
                    spent,
                )))
            }
            Some(grid) if <Path<true, T, A, Tr, G>>::IS_POSSIBLE => {
                let chain = if self.spec.lateness == Span::ZERO {
                    let logic = PaneLogic::<_, _, _, L>::new(selector.clone(), aggregate.clone(), grid, &context);
                    let spent = Some(logic.spent.clone());
                    let chain = Link::new(context.clone(), TwoLevel::new(logic, Default::default(), &context), next);
                    let shuffle = assembly.shuffle_and_return(ByKey(ContributionKey(selector.clone())), chain, spent);
                    let sender = assembly.sender_context();
                    Choice::First(if self.pre_aggregates {
                        let operator = PreAggregate::new(selector, aggregate, grid, &sender);
                        Choice::First(Assembly::link(sender, operator, shuffle))
                    } else {
                        Choice::Second(Assembly::link(sender, Map(Contribution::Record), shuffle))
                    })
                } else {
                    let lateness = self.spec.lateness.as_millis();
                    let logic = LatePaneLogic::<_, _, L>::new(selector.clone(), aggregate, grid, lateness, &context);
                    let operator = KeyedOperator::new(logic, &context).sortable(Default::default());
                    // Each further mention of `next` in the type multiplies the time to compile a row of windows.
                    Choice::Second(cut(assembly.shuffle(ByKey(selector), Link::new(context, operator, next))))
                };
                Choice::Second(Possible::<Path<true, T, A, Tr, G>, _>::new(chain))
            }
            _ => unreachable!("the types of the window rule out its path"),
        };
        Both(chain, Void)
    }
}
