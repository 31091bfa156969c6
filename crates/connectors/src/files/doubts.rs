//! Gathers what is to be said of several files into one message.

/// So many files are named.
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Doubts {
    lines: Vec<String>,
    count: usize,
}

impl Doubts {
    pub fn add(&mut self, line: impl FnOnce() -> String) {
        self.lines.extend((self.count < MOST_NAMED).then(line));
        self.count += 1;
    }

    pub fn text(mut self) -> Option<String> {
        let more = self.count - self.lines.len();
        self.lines.extend((more > 0).then(|| format!("and the like holds for {more} more")));
        (self.count > 0).then(|| self.lines.join("\n"))
    }
}
