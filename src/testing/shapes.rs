//! The shapes of fragment that the driver can run.

use super::harness::{Inlets, Probes};
use super::{Driver, Input, Output};
use millstream_core::Data;
use millstream_core::time::TimeKind;
use millstream_operators::Stream;
use millstream_operators::fragment::{Four, KeyedStream, NoStream, Three, Two, WithTime};
use millstream_operators::wiring::{OneStream, Shape};
use millstream_runtime::exchange::Forward;

type InletsOf<S> = <<S as Shape>::Ports as Inlets>::List;
type LogsOf<S> = <<S as Shape>::Ports as Probes>::Logs;

/// The inputs of a fragment that a [`Driver`] can feed.
#[diagnostic::on_unimplemented(
    message = "the test driver cannot feed the inputs `{Self}`",
    note = "their records must be serializable; for a keyed input, test a fragment that calls `key_by` and applies this one"
)]
pub trait DrivenInputs: Shape<Ports: Inlets> {
    /// An [`Input`], or a tuple of them.
    type Inputs;

    #[doc(hidden)]
    fn handles<Time: TimeKind>(inlets: &InletsOf<Self>) -> Self::Handles<Time>;
    #[doc(hidden)]
    fn inputs(inlets: &InletsOf<Self>, driver: &Driver) -> Self::Inputs;
}

/// The outputs of a fragment that a [`Driver`] can watch.
pub trait DrivenOutputs: Shape<Ports: Probes> {
    /// Nothing, an [`Output`], or a tuple of them.
    type Outputs;

    #[doc(hidden)]
    fn outputs(logs: &LogsOf<Self>, driver: &Driver) -> Self::Outputs;
}

macro_rules! one_input {
    ($([$($generics:tt)*] $shape:ty),*) => {$(
        impl<T: Data, $($generics)*> DrivenInputs for $shape {
            type Inputs = Input<T>;

            fn handles<Time: TimeKind>((only, ()): &InletsOf<Self>) -> Self::Handles<Time> {
                Stream::from_origin(only.origin)
            }

            fn inputs((only, ()): &InletsOf<Self>, driver: &Driver) -> Input<T> {
                Input::new(&only.inlet, driver)
            }
        }
    )*};
}

macro_rules! one_output {
    ($([$($generics:tt)*] $shape:ty),*) => {$(
        impl<T: Send + 'static, $($generics)*> DrivenOutputs for $shape {
            type Outputs = Output<T>;

            fn outputs((only, ()): &LogsOf<Self>, driver: &Driver) -> Output<T> {
                Output::new(only, driver)
            }
        }
    )*};
}

one_input!([] T, [Fixed: TimeKind] WithTime<T, Fixed>);
one_output!([] T, [Fixed: TimeKind] WithTime<T, Fixed>, [K: 'static] KeyedStream<T, K>);

impl DrivenOutputs for NoStream {
    type Outputs = ();

    fn outputs((): &(), _: &Driver) {}
}

macro_rules! nested {
    () => { () };
    ($first:ident $($rest:ident)*) => { ($first, nested!($($rest)*)) };
}

macro_rules! several {
    ($name:ident: $($shape:ident $each:ident),+) => {
        impl<$($shape: OneStream<Record: Data, Partitioning = Forward> + ?Sized),+> DrivenInputs for $name<$($shape),+> {
            type Inputs = ($(Input<$shape::Record>),+);

            fn handles<Time: TimeKind>(nested!($($each)+): &InletsOf<Self>) -> Self::Handles<Time> {
                ($(Stream::from_origin($each.origin)),+)
            }

            fn inputs(nested!($($each)+): &InletsOf<Self>, driver: &Driver) -> Self::Inputs {
                ($(Input::new(&$each.inlet, driver)),+)
            }
        }

        impl<$($shape: OneStream<Record: Send> + ?Sized),+> DrivenOutputs for $name<$($shape),+> {
            type Outputs = ($(Output<$shape::Record>),+);

            fn outputs(nested!($($each)+): &LogsOf<Self>, driver: &Driver) -> Self::Outputs {
                ($(Output::new($each, driver)),+)
            }
        }
    };
}

several!(Two: A a, B b);
several!(Three: A a, B b, C c);
several!(Four: A a, B b, C c, D d);
