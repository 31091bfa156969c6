//! The least of a fixed number of values, which change one at a time in logarithmic time.

/// This many values share a leaf of the tree, which keeps it small beside them.
const BLOCK: usize = 8;

pub(super) struct Minimum<T> {
    // Invariant: node 1 is the root, each node of the first half is the least of nodes `2n` and `2n + 1`, and each of
    // the second half is the least value of one block.
    tree: Vec<T>,
    count: usize,
}

impl<T: Copy + Ord> Minimum<T> {
    /// All values are `initial` at first. The caller keeps them.
    pub fn new(count: usize, initial: T) -> Self {
        Minimum { tree: vec![initial; 2 * count.div_ceil(BLOCK).max(1)], count }
    }

    pub fn get(&self) -> T {
        self.tree[1]
    }

    /// Takes note that the value at `changed` is another.
    pub fn update(&mut self, changed: usize, value_at: impl Fn(usize) -> T) {
        let (first, mut node) = (changed / BLOCK * BLOCK, self.tree.len() / 2 + changed / BLOCK);
        self.tree[node] = (first + 1..self.count.min(first + BLOCK)).map(&value_at).fold(value_at(first), T::min);
        while node > 1 {
            node /= 2;
            self.tree[node] = self.tree[2 * node].min(self.tree[2 * node + 1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn it_follows_the_least_value_and_reads_one_block_for_each_change() {
        for count in [1, 7, 8, 9, 24, 41, 300] {
            let (mut values, mut minimum) = (vec![0; count], Minimum::new(count, 0));
            for step in 0..4 * count {
                let (changed, reads) = (step * 11 % count, Cell::new(0));
                values[changed] = step + step * 7919 % 101;
                minimum.update(changed, |place| {
                    reads.update(|reads| reads + 1);
                    values[place]
                });
                assert_eq!(Some(&minimum.get()), values.iter().min());
                assert!(reads.get() <= BLOCK);
            }
        }
    }
}
