use millstream::prelude::*;
use millstream_ui_tests::*;

pub fn fragment() -> impl Fragment<Click, u32> {
    stream!(|clicks: Click| clicks.map(|c| c.page)) // here
}

fn main() {}
