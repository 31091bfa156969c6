//! A list in which reading, inserting or removing at any place takes logarithmic time at most.
//!
//! It is a deque while it is short, and then a counted B-tree of such deques. Each branch remembers the child that was
//! used last, so work near one place does not search, and taking from the front does not disturb that.

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::VecDeque;

/// A leaf is split when it has this many items, and a branch when it has this many children.
const WIDTH: usize = 64;
/// A search takes this many single steps from the last result before it halves.
const NEAR: usize = 12;

// Invariant: only the root may be empty, and a root that is a branch has at least two children.
pub(crate) enum Sequence<T> {
    Leaf(VecDeque<T>),
    Branch(Box<Branch<T>>),
}

pub(crate) struct Branch<T> {
    children: Vec<Sequence<T>>,
    len: usize,
    /// The child that was used last, and the number of items before it.
    recent: Cell<(usize, usize)>,
    /// The result of the last search. It is only a guess, and only the root's is used.
    found: Cell<usize>,
}

/// Lets tests count the items and children that are moved or passed.
#[inline(always)]
fn count_work(_steps: usize) {
    #[cfg(test)]
    tests::WORK.set(tests::WORK.get() + _steps);
}

impl<T> Branch<T> {
    fn of(children: Vec<Sequence<T>>) -> Sequence<T> {
        let len = children.iter().map(Sequence::len).sum();
        Sequence::Branch(Box::new(Branch { children, len, recent: Cell::default(), found: Cell::default() }))
    }

    /// The child that holds `place`, and the place within it. With a `slack` of one, that may be the child's end.
    #[inline(always)]
    fn locate(&self, place: usize, slack: usize) -> (usize, usize) {
        let (mut child, mut start) = self.recent.get();
        if place.wrapping_sub(start) >= self.children[child].len() + slack {
            (child, start) = self.walk_to(place, slack);
        }
        (child, place - start)
    }

    #[inline(never)]
    fn walk_to(&self, place: usize, slack: usize) -> (usize, usize) {
        let (mut child, mut start) = self.recent.get();
        while place < start {
            child -= 1;
            start -= self.children[child].len();
        }
        while place >= start + self.children[child].len() + slack {
            start += self.children[child].len();
            child += 1;
        }
        count_work(child.abs_diff(self.recent.replace((child, start)).0));
        (child, start)
    }
}

impl<T> Default for Sequence<T> {
    #[inline]
    fn default() -> Self {
        Sequence::Leaf(VecDeque::new())
    }
}

impl<T> Sequence<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Sequence::Leaf(items) => items.len(),
            Sequence::Branch(branch) => branch.len,
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first items. There is at least one, unless the list is empty.
    #[inline(always)]
    pub fn head(&self) -> &VecDeque<T> {
        let mut node = self;
        loop {
            match node {
                Sequence::Leaf(items) => return items,
                Sequence::Branch(branch) => node = &branch.children[0],
            }
        }
    }

    #[inline(always)]
    pub fn last_mut(&mut self) -> Option<&mut T> {
        let mut node = self;
        loop {
            match node {
                Sequence::Leaf(items) => return items.back_mut(),
                Sequence::Branch(branch) => node = branch.children.last_mut()?,
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, mut place: usize) -> Option<&T> {
        let mut node = self;
        loop {
            match node {
                Sequence::Leaf(items) => return items.get(place),
                Sequence::Branch(branch) if place >= branch.len => return None,
                Sequence::Branch(branch) if place < branch.children[0].len() => node = &branch.children[0],
                Sequence::Branch(branch) => {
                    let (child, within) = branch.locate(place, 0);
                    (node, place) = (&branch.children[child], within);
                }
            }
        }
    }

    /// The item at `place` and those that follow it in memory. It is empty only beyond the end.
    #[inline(always)]
    pub fn run_mut(&mut self, place: usize) -> &mut [T] {
        if place >= self.len() {
            return &mut [];
        }
        let (leaf, place) = self.descend(place, 0, 0);
        let (front, back) = leaf.as_mut_slices();
        if place < front.len() { &mut front[place..] } else { &mut back[place - front.len()..] }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        (0..self.len()).map(|place| self.get(place).expect("each place below the length has an item"))
    }

    /// The leaf of `place`, and the place within it. The branches on the way count `growth` more items.
    #[inline(always)]
    fn descend(&mut self, mut place: usize, slack: usize, growth: isize) -> (&mut VecDeque<T>, usize) {
        let mut node = self;
        loop {
            match node {
                Sequence::Leaf(items) => return (items, place),
                Sequence::Branch(branch) => {
                    let (child, within) = branch.locate(place, slack);
                    branch.len = branch.len.wrapping_add_signed(growth);
                    (node, place) = (&mut branch.children[child], within);
                }
            }
        }
    }

    /// The number of items for which `is_before` holds. They must all come before the others.
    #[inline(always)]
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let root = match self {
            Sequence::Leaf(items) if items.back().is_none_or(&is_before) => return items.len(),
            Sequence::Leaf(items) => return items.partition_point(is_before),
            Sequence::Branch(root) => root,
        };
        let (mut branch, mut start) = (root, 0);
        let leaf = loop {
            let (child, before) = branch.recent.get();
            start += before;
            match &branch.children[child] {
                Sequence::Leaf(items) => break items,
                Sequence::Branch(lower) => branch = lower,
            }
        };
        let guess = root.found.get().saturating_sub(start).min(leaf.len());
        let near = step_to_partition(guess, |place| leaf.get(place).is_some_and(&is_before));
        let within = near.unwrap_or_else(|| leaf.partition_point(&is_before));
        let is_certain = (within > 0 || start == 0) && (within < leaf.len() || start + within == root.len);
        root.found.set(if is_certain { start + within } else { self.search_beyond(start + within, &is_before) });
        root.found.get()
    }

    /// The items from the partition point of `is_before` to the end of its run, if that point is in the run that was
    /// used last and near the last one found. It takes a single descent.
    #[inline(always)]
    pub fn run_near(&mut self, is_before: impl Fn(&T) -> bool) -> Option<&mut [T]> {
        let Sequence::Branch(root) = self else { return None };
        let Branch { children, recent, found, .. } = &mut **root;
        let (child, mut start) = recent.get();
        let mut node = &mut children[child];
        let run = loop {
            match node {
                Sequence::Leaf(items) => break items.as_mut_slices().0,
                Sequence::Branch(branch) => {
                    let (child, before) = branch.recent.get();
                    (node, start) = (&mut branch.children[child], start + before);
                }
            }
        };
        let guess = found.get().saturating_sub(start).min(run.len());
        let place =
            step_to_partition(guess, |place| run.get(place).is_some_and(&is_before)).filter(|&place| place > 0)?;
        found.set(start + place);
        Some(&mut run[place..])
    }

    /// The partition point, which may lie just beyond the end of a leaf at `place`.
    #[inline(never)]
    fn search_beyond(&self, place: usize, is_before: &impl Fn(&T) -> bool) -> usize {
        let is_before_at = |place| self.get(place).is_some_and(is_before);
        step_to_partition(place, is_before_at).unwrap_or_else(|| self.search_from_root(is_before))
    }

    fn search_from_root(&self, is_before: &impl Fn(&T) -> bool) -> usize {
        match self {
            Sequence::Leaf(items) => items.partition_point(is_before),
            Sequence::Branch(branch) => {
                let child = branch.children[1..].partition_point(|child| is_before(&child.head()[0]));
                let start = branch.children[..child].iter().map(Sequence::len).sum();
                count_work(child);
                branch.recent.set((child, start));
                start + branch.children[child].search_from_root(is_before)
            }
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, place: usize, item: T) {
        let is_near_end = self.len() - place < WIDTH / 8;
        let (leaf, place) = self.descend(place, 1, 1);
        count_work(place.min(leaf.len() - place));
        if place == leaf.len() {
            leaf.push_back(item);
        } else {
            leaf.insert(place, item);
        }
        if leaf.len() == WIDTH {
            // Items that come nearly in order leave leaves behind that are nearly full, with room for stragglers.
            self.grow(if is_near_end { WIDTH - WIDTH / 8 } else { WIDTH / 2 });
        }
    }

    #[cold]
    fn grow(&mut self, kept: usize) {
        if let Some(sibling) = self.split_recent(kept) {
            *self = Branch::of(vec![std::mem::take(self), sibling]);
        }
    }

    /// Splits the leaf that was used last after `kept` items, and returns this node's new sibling if it needs one.
    fn split_recent(&mut self, kept: usize) -> Option<Sequence<T>> {
        count_work(WIDTH);
        let branch = match self {
            Sequence::Leaf(items) => {
                let mut later = VecDeque::with_capacity(WIDTH);
                later.extend(items.drain(kept..));
                return Some(Sequence::Leaf(later));
            }
            Sequence::Branch(branch) => branch,
        };
        let (child, _) = branch.recent.get();
        let sibling = branch.children[child].split_recent(kept)?;
        branch.children.insert(child + 1, sibling);
        (branch.children.len() == WIDTH).then(|| {
            let later = Branch::of(branch.children.split_off(WIDTH / 2));
            (branch.len, branch.recent) = (branch.len - later.len(), Cell::default());
            later
        })
    }

    #[inline]
    pub fn remove(&mut self, place: usize) -> Option<T> {
        if place >= self.len() {
            return None;
        }
        if place == 0 {
            return self.take_from_head(1, VecDeque::pop_front);
        }
        let (leaf, place) = self.descend(place, 0, -1);
        count_work(place.min(leaf.len() - place));
        let removed = leaf.remove(place);
        if leaf.is_empty() {
            self.shrink(|branch| branch.recent.get().0);
        }
        removed
    }

    /// Drops the items of the [head](Self::head) up to the first that is still needed.
    #[inline]
    pub fn trim_head(&mut self, is_needed: impl Fn(&T) -> bool) {
        let count = self.head().iter().position(is_needed).unwrap_or(self.head().len());
        if count > 0 {
            self.take_from_head(count, |head| drop(head.drain(..count)));
        }
    }

    /// `take` must remove `count` items.
    #[inline(always)]
    fn take_from_head<R>(&mut self, count: usize, take: impl FnOnce(&mut VecDeque<T>) -> R) -> R {
        if let Sequence::Leaf(items) = self {
            return take(items);
        }
        let mut node = &mut *self;
        let head = loop {
            match node {
                Sequence::Leaf(items) => break items,
                Sequence::Branch(branch) => {
                    branch.len -= count;
                    branch.recent.update(|(child, start)| (child, start.saturating_sub(count)));
                    branch.found.update(|place| place.saturating_sub(count));
                    node = &mut branch.children[0];
                }
            }
        };
        let taken = take(head);
        if head.is_empty() {
            self.shrink(|_| 0);
        }
        taken
    }

    /// Removes the empty leaf to which `way` leads.
    #[inline(never)]
    fn shrink(&mut self, way: fn(&Branch<T>) -> usize) {
        self.prune(way);
        while let Sequence::Branch(root) = self
            && root.children.len() == 1
        {
            *self = root.children.remove(0);
        }
    }

    fn prune(&mut self, way: fn(&Branch<T>) -> usize) {
        let Sequence::Branch(branch) = self else { return };
        let child = way(branch);
        if !branch.children[child].is_empty() {
            return branch.children[child].prune(way);
        }
        count_work(WIDTH);
        branch.children.remove(child);
        branch.recent.update(|(recent, start)| if recent > child { (recent - 1, start) } else { (0, 0) });
    }
}

/// The partition point, if it is near `guess`. `is_before_at` must be false beyond the end.
#[inline(always)]
fn step_to_partition(guess: usize, is_before_at: impl Fn(usize) -> bool) -> Option<usize> {
    if is_before_at(guess) {
        (guess + 1..guess + NEAR).find(|&place| !is_before_at(place))
    } else {
        (guess.saturating_sub(NEAR)..guess + 1).rfind(|&place| place == 0 || is_before_at(place - 1))
    }
}

impl<T> FromIterator<T> for Sequence<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut sequence = Sequence::default();
        items.into_iter().for_each(|item| sequence.insert(sequence.len(), item));
        sequence
    }
}
