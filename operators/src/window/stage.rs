//! The stage of an aggregating window, which picks its path when it is attached.

use super::functions::Incremental;
use super::general::WindowLogic;
use super::late_panes::LatePaneLogic;
use super::panes::{Contribution, ContributionKey, PaneLogic};
use super::pre_aggregate::PreAggregate;
use super::tiers::Tiered;
use super::{Grid, Trigger, WindowAssigner, WindowResult, WindowSpec};
use crate::aggregate::Aggregate;
use crate::late::LatePolicy;
use crate::transform::Map;
use millstream_runtime::assembly::{Assembly, Stage};
use millstream_runtime::chain::{Both, Chains, Choice, Link, Port, Void};
use millstream_runtime::exchange::ByKey;
use millstream_runtime::state::KeyedOperator;
use millstream_runtime::{Data, KeySelector, Span};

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
        let Some(grid) = self.panes else {
            let logic = WindowLogic::new(selector.clone(), &self.spec, Incremental(aggregate), &context);
            let chain = Link::new(context.clone(), Tiered::new(logic, Default::default(), &context), next);
            return Both(Choice::First(Choice::First(assembly.shuffle(ByKey(selector), chain))), Void);
        };
        if self.spec.lateness != Span::ZERO {
            let logic =
                LatePaneLogic::<_, _, L>::new(selector.clone(), aggregate, grid, self.spec.lateness.as_millis());
            let operator = KeyedOperator::new(logic, &context).sortable(Default::default());
            let chain = Link::new(context, operator, next);
            return Both(Choice::First(Choice::Second(assembly.shuffle(ByKey(selector), chain))), Void);
        }
        let logic = PaneLogic::<_, _, L>::new(selector.clone(), aggregate.clone(), grid);
        let chain = Link::new(context.clone(), Tiered::new(logic, Default::default(), &context), next);
        let shuffle = assembly.shuffle(ByKey(ContributionKey(selector.clone())), chain);
        let sender = assembly.sender_context();
        let head = if self.pre_aggregates {
            let operator = PreAggregate::new(selector, aggregate, grid, &sender);
            Choice::First(Assembly::link(sender, operator, shuffle))
        } else {
            Choice::Second(Assembly::link(sender, Map(Contribution::Record), shuffle))
        };
        Both(Choice::Second(head), Void)
    }
}
