//! Stages that a program adds to streams.

use crate::on_workers;
use millstream::prelude::*;
use millstream::runtime::assembly::{Node, Stage};
use millstream::runtime::chain::Port;

trait Skip: Sized {
    fn skip(self, below: u32) -> (Node<Port<u32>, Port<u32>, impl Stage<Port<u32>, Port<u32>>>, Self);
}

impl Skip for Stream<u32> {
    fn skip(self, below: u32) -> (Node<Port<u32>, Port<u32>, impl Stage<Port<u32>, Port<u32>>>, Self) {
        self.filter(move |number| *number >= below)
    }
}

#[test]
fn a_stage_may_have_a_name_for_which_the_compiler_has_advice() {
    let output = Collected::new();
    let job = stream!({
        source(iter(0..5u32)).skip((0..9).skip(3).step_by(9).sum()).sink(collect(&output));
    });
    on_workers(&job, || assert_eq!(output.take(), [3, 4]));
}
