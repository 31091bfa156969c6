//! Short forms for the types in the signature of a stage.

/// The list of ports for some record types.
macro_rules! ports {
    () => { () };
    ($first:ty $(, $rest:ty)*) => { ::millstream_runtime::chain::Port<$first, ports!($($rest),*)> };
}

/// The node of a stage with the given input and output record types, or with an input list of ports.
macro_rules! node {
    ([$($input:ty),*] => [$($output:ty),*]) => { node!(ports!($($input),*) => [$($output),*]) };
    ($inputs:ty => [$($output:ty),*]) => { node!($inputs => ports!($($output),*)) };
    ($inputs:ty => $outputs:ty) => {
        ::millstream_runtime::assembly::Node<
            $inputs,
            $outputs,
            impl ::millstream_runtime::assembly::Stage<$inputs, $outputs>,
        >
    };
}
