use millstream::prelude::*;
use millstream_ui_tests::*;

pub fn fragment() -> impl Fragment<Two<Click, u32>, Click> {
    stream!(|clicks: Stream<Click>, pages: Stream<u32>| clicks) // here
}

fn main() {}
