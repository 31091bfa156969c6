//! A line at the foot of a terminal that is drawn again and again, and makes way for other output.

use crate::lock;
use std::io::{self, Write};
use std::sync::Mutex;

/// The width of what is shown.
static SHOWN: Mutex<usize> = Mutex::new(0);

/// Shows `text` on standard error in place of the last text. An empty one clears the line.
pub fn show(text: &str) {
    replace(&mut lock(&SHOWN), text);
}

/// Runs `print`, which writes whole lines to the terminal, with the line cleared.
pub fn above<R>(print: impl FnOnce() -> R) -> R {
    let mut shown = lock(&SHOWN);
    replace(&mut shown, "");
    print()
}

fn replace(shown: &mut usize, text: &str) {
    let width = std::mem::replace(shown, text.chars().count());
    if width > 0 || !text.is_empty() {
        let _ = io::stderr().write_all(format!("\r{text:width$}\r").as_bytes());
    }
}
