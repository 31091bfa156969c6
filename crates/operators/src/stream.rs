//! The handle of a stream. It holds no records: it only carries types and says where the stream comes from.

use crate::partitioning::Partitioning;
use crate::sealed::Sealed;
use millstream_core::plan::{Declaration, Input, Origin};
use millstream_core::time::{EventTime, TimeKind, Untimed};
use millstream_core::{Span, TimeDomain};
use millstream_runtime::StageContext;
use millstream_runtime::assembly::{Assembly, Node, Stage};
use millstream_runtime::chain::{Both, Chains, Link, Operator, Port, Ports, Void};
use millstream_runtime::exchange::{Forward, Router};
use std::marker::PhantomData;

/// A stream of records of type `T`.
///
/// Its methods are the stages. They are called inside `stream!`, where one that returns a node and streams gives just
/// the streams. A stage can be followed by `uid` and `name`: see [`sink`](Stream::sink).
///
/// `Time` is [`EventTime`] or [`Untimed`]. `P` is how the records reach the next stage: on the same worker, unless a
/// method such as `key_by` has said otherwise.
pub struct Stream<T, Time = Untimed, P = Forward> {
    pub(crate) origin: Origin,
    pub(crate) partitioning: P,
    pub(crate) pending_options: PendingOptions,
    records: PhantomData<fn() -> (T, Time)>,
}

/// What the user has asked of the next stage. A stage takes out what it grants, and the rest refuses the job.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PendingOptions {
    pub time_to_live: Option<(TimeDomain, Span)>,
    pub load_first: bool,
}

impl PendingOptions {
    pub fn check_granted(self) -> Result<(), String> {
        if self.time_to_live.is_some() {
            return Err(
                "`expire_after` applies only to a running keyed stage, such as `fold`, `dedup` or `process`".into()
            );
        }
        if self.load_first {
            return Err("`load_first` applies only to a stream that is passed to `connect`".into());
        }
        Ok(())
    }
}

impl<T, Time, P: Clone> Clone for Stream<T, Time, P> {
    fn clone(&self) -> Self {
        Stream { partitioning: self.partitioning.clone(), ..*self }
    }
}

impl<T, Time> Stream<T, Time> {
    /// The stream that comes out of a declared stage.
    #[doc(hidden)]
    pub fn from_origin(origin: Origin) -> Self {
        Stream { origin, partitioning: Forward, pending_options: PendingOptions::default(), records: PhantomData }
    }
}

impl<T, Time, P> Stream<T, Time, P> {
    /// How the records reach the next stage.
    #[doc(hidden)]
    pub fn partitioning(&self) -> &P {
        &self.partitioning
    }

    /// The same stream under another time, on the other side of a fragment's boundary.
    pub(crate) fn retimed<Other>(self) -> Stream<T, Other, P> {
        Stream {
            origin: self.origin,
            partitioning: self.partitioning,
            pending_options: self.pending_options,
            records: PhantomData,
        }
    }
}

impl<T: 'static, Time: TimeKind, P> Stream<T, Time, P> {
    /// The same records, reaching the next stage in another way.
    pub(crate) fn partitioned<Other>(self, partitioning: Other) -> Stream<T, Time, Other> {
        Stream { origin: self.origin, partitioning, pending_options: self.pending_options, records: PhantomData }
    }

    /// Adds this stream to the inputs of `declaration`.
    pub(crate) fn feed(&self, declaration: Declaration) -> Declaration
    where
        P: Partitioning<T>,
    {
        let input = Input::new(self.origin, P::Router::ROUTE);
        declaration.input(input).require(self.pending_options.check_granted())
    }

    /// Declares a stage of your own, whose subtasks `make` builds. Every stage with one input is built on this.
    ///
    /// ```
    /// # use millstream::prelude::*;
    /// use millstream::runtime::Stamp;
    /// use millstream::runtime::assembly::{Node, Stage};
    /// use millstream::runtime::chain::{Chains, Flow, Lifecycle, Operator, Port};
    /// use millstream::runtime::plan::Declaration;
    ///
    /// struct Double;
    ///
    /// impl Lifecycle for Double {}
    ///
    /// impl Operator<u32, Port<u32>> for Double {
    ///     fn record(&mut self, number: u32, stamp: Stamp, out: &mut impl Chains<Port<u32>>) -> Result<Flow> {
    ///         out.emit(number * 2, stamp);
    ///         Ok(Flow::Ready)
    ///     }
    /// }
    ///
    /// trait Doubled: Sized {
    ///     fn doubled(self) -> (Node<Port<u32>, Port<u32>, impl Stage<Port<u32>, Port<u32>>>, Self);
    /// }
    ///
    /// impl Doubled for Stream<u32> {
    ///     #[track_caller]
    ///     fn doubled(self) -> (Node<Port<u32>, Port<u32>, impl Stage<Port<u32>, Port<u32>>>, Self) {
    ///         self.then(Declaration::new("doubled"), |_| Double)
    ///     }
    /// }
    ///
    /// let output = Collected::new();
    /// let job = stream!({
    ///     source(iter([1u32, 2])).doubled().sink(collect(&output));
    /// });
    /// job.run(&Options::default())?;
    /// assert_eq!(output.take(), [2, 4]);
    /// # Ok::<(), millstream::BoxError>(())
    /// ```
    pub fn then<H: Outputs, Op, Make>(
        self,
        declaration: Declaration,
        make: Make,
    ) -> (Node<Port<T>, H::Ports, OneInput<P, Make>>, H)
    where
        P: Partitioning<T>,
        Op: Operator<T, H::Ports>,
        Make: Fn(&StageContext) -> Op + Clone + Send + 'static,
    {
        let declaration = self.feed(declaration.single(P::IS_SINGLE));
        let outputs = H::of(&declaration);
        (Node::new(declaration, OneInput { partitioning: self.partitioning, make }), outputs)
    }
}

/// A stage with one input.
#[derive(Clone, Debug)]
pub struct OneInput<P, Make> {
    pub(crate) partitioning: P,
    pub(crate) make: Make,
}

impl<T: 'static, O: Ports, P, Op, Make> Stage<Port<T>, O> for OneInput<P, Make>
where
    P: Partitioning<T>,
    Op: Operator<T, O>,
    Make: Fn(&StageContext) -> Op + Clone + Send + 'static,
{
    fn attach<N: Chains<O>>(
        &self,
        next: N,
        assembly: &mut Assembly,
    ) -> impl Chains<Port<T>> + use<T, O, P, Op, Make, N> {
        let context = assembly.context();
        let operator = (self.make)(&context);
        Both(self.partitioning.connect(Link::new(context, operator, next), assembly), Void)
    }
}

/// The handles of a stage's outputs: none, a stream, or a tuple of up to four.
pub trait Outputs: Sealed {
    /// Their record types.
    type Ports: Ports;

    /// The outputs of `declaration`.
    fn of(declaration: &Declaration) -> Self;
}

impl Sealed for () {}
impl<T, Time> Sealed for Stream<T, Time> {}

impl Outputs for () {
    type Ports = ();

    fn of(_: &Declaration) {}
}

impl<T: 'static, Time> Outputs for Stream<T, Time> {
    type Ports = Port<T>;

    fn of(declaration: &Declaration) -> Self {
        Stream::from_origin(declaration.output(0))
    }
}

macro_rules! several_outputs {
    ($(($($record:ident $time:ident $port:literal),+))+) => {$(
        impl<$($record: Outputs),+> Sealed for ($($record,)+) {}

        impl<$($record: 'static),+, $($time),+> Outputs for ($(Stream<$record, $time>,)+) {
            type Ports = ports!($($record),+);

            fn of(declaration: &Declaration) -> Self {
                ($(Stream::from_origin(declaration.output($port)),)+)
            }
        }
    )+};
}

several_outputs! {
    (A TimeA 0, B TimeB 1)
    (A TimeA 0, B TimeB 1, C TimeC 2)
    (A TimeA 0, B TimeB 1, C TimeC 2, D TimeD 3)
}

/// The time of a stream is enough for a stage that needs `Needed`.
#[diagnostic::on_unimplemented(
    message = "this stream has no watermarks, so event time could never pass here",
    label = "this needs event time",
    note = "give the source event time with `source(input.watermarks(|record| .., out_of_order(..)))`, \
            or call `.assign_timestamps(..)` before this stage"
)]
pub trait Provides<Needed>: TimeKind {}

#[diagnostic::do_not_recommend]
impl<Time: TimeKind> Provides<Untimed> for Time {}

#[diagnostic::do_not_recommend]
impl Provides<EventTime> for EventTime {}

/// [`Provides`] the other way round, for a need that an argument decides. rustc would infer the need from the stream
/// before it has seen that argument, and then report a mismatch of types instead of the missing watermarks.
pub trait MetBy<Time> {}

impl<Needed, Time: Provides<Needed>> MetBy<Time> for Needed {}
