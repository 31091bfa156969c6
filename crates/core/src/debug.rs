//! `Debug` for types whose fields cannot be shown.

/// Implements `Debug` for each type, by its name and the results of the methods in its braces.
#[macro_export]
macro_rules! opaque_debug {
    ($($name:ident $(<$($parameter:ident),+>)? { $($getter:ident)* })*) => {$(
        impl$(<$($parameter),+>)? std::fmt::Debug for $name$(<$($parameter),+>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))$(.field(stringify!($getter), &self.$getter()))*.finish_non_exhaustive()
            }
        }
    )*};
}
