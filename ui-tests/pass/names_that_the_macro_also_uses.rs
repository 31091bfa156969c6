#![deny(warnings)]

use millstream::prelude::{Collected, Options, collect, iter, source};

#[derive(Clone, Debug, PartialEq)]
struct Graph(u8);

macro_rules! job_with {
    ($factor:expr, $out:ident) => {
        millstream::stream!({
            let node = source(iter([1]));
            node.map(|node| Graph(node * $factor)).sink(collect(&$out));
        })
    };
}

fn main() {
    let (assembly, next) = (Collected::new(), 2);
    job_with!(next + 1, assembly).run(&Options::default()).unwrap();
    assert_eq!(assembly.take(), [Graph(3)]);
}
