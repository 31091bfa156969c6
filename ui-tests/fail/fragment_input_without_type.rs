use millstream::prelude::*;
use millstream_ui_tests::*;

pub fn fragment() -> impl Fragment<Click, u32> {
    stream!(|clicks| clicks.map(|c| c.page)) // here
}

fn main() {}
