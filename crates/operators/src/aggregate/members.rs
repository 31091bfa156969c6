//! Carries saved accumulators over to a tuple of aggregates that has gained, lost or reordered members.
//!
//! Members are told apart by their descriptions. Those that share one are matched in order.

use millstream_core::Result;
use millstream_core::codec::raw::{self, Item};

const WAY_OUT: &str = "to convert the accumulators yourself, write a new savepoint with `millstream::savepoint`";

/// How the members of an aggregate follow from those of a saved one.
#[derive(Clone, Debug)]
pub(crate) struct MemberChange {
    old: Vec<String>,
    /// Each member, with its place among the old ones.
    new: Vec<(String, Option<usize>)>,
}

impl MemberChange {
    /// Takes the two descriptions. The error says why the accumulators cannot be carried over, and what to do.
    pub fn between(old: &str, new: &str) -> Result<MemberChange, String> {
        let old = Vec::from_iter(old.split(", ").map(String::from));
        let mut unmatched = Vec::from_iter(0..old.len());
        let matched = |name: &str| {
            let found = unmatched.iter().position(|&place| old[place] == name);
            (name.to_owned(), found.map(|found| unmatched.remove(found)))
        };
        let new = Vec::from_iter(new.split(", ").map(matched));
        if unmatched.len() == old.len() {
            return Err(format!("no aggregate is left of the saved ones; {WAY_OUT}"));
        }
        match unmatched.iter().map(|&place| &old[place]).find(|&lost| new.iter().any(|(name, _)| name == lost)) {
            Some(lost) => Err(format!("it cannot be told which `{lost}` is gone; {WAY_OUT}")),
            None => Ok(MemberChange { old, new }),
        }
    }

    pub fn is_none(&self) -> bool {
        self.new.iter().map(|(_, place)| *place).eq((0..self.old.len()).map(Some))
    }

    pub fn has_gain(&self) -> bool {
        self.new.iter().any(|(_, place)| place.is_none())
    }

    /// What to tell the user.
    pub fn sentences(&self) -> Vec<String> {
        let gained = self.new.iter().zip(1..).filter(|((_, place), _)| place.is_none());
        let gained = gained.map(|((name, _), number)| {
            format!("aggregate {number}, `{name}`, is new, and has missed every record before this checkpoint")
        });
        let lost =
            self.old.iter().enumerate().filter(|(old, _)| self.new.iter().all(|(_, place)| *place != Some(*old)));
        let mut sentences =
            Vec::from_iter(gained.chain(lost.map(|(_, name)| format!("the saved `{name}` is dropped"))));
        if sentences.is_empty() && !self.is_none() {
            sentences.push("the aggregates are reordered".into());
        }
        sentences
    }

    /// The accumulator that takes the place of `saved`. `fresh` is one that has seen no record.
    pub fn convert(&self, saved: Item<'_>, fresh: Item<'_>) -> Result<Vec<u8>> {
        if self.is_none() {
            return Ok(saved.0.to_vec());
        }
        let (saved, fresh) = (members_of(saved, self.old.len())?, members_of(fresh, self.new.len())?);
        let members = self.new.iter().zip(fresh).map(|((_, place), fresh)| place.map_or(fresh, |place| saved[place]));
        match &Vec::from_iter(members)[..] {
            [only] => Ok(only.0.to_vec()),
            members => raw::list(members),
        }
    }
}

fn members_of(accumulator: Item<'_>, count: usize) -> Result<Vec<Item<'_>>> {
    let members = if count == 1 { Some(vec![accumulator]) } else { accumulator.items().ok() };
    let not_flat = || format!("only a flat tuple of aggregates can change its members; {WAY_OUT}").into();
    members.filter(|members| members.len() == count).ok_or_else(not_flat)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_accumulators_wherever_they_move() {
        let change = MemberChange::between("count, sum, min", "sum, max, count, sum").unwrap();
        let [saved, fresh] = [raw::encode(&(1, 2, 3)).unwrap(), raw::encode(&(10, 20, 30, 40)).unwrap()];
        let converted = change.convert(Item(&saved), Item(&fresh)).unwrap();
        assert_eq!(Item(&converted).decode::<[u8; 4]>().unwrap(), [2, 20, 1, 40]);
        assert_eq!(change.sentences()[2], "the saved `min` is dropped");
    }

    #[test]
    fn a_change_that_could_mean_two_things_is_refused() {
        assert!(MemberChange::between("sum, sum", "sum").unwrap_err().contains("which `sum`"));
        assert!(MemberChange::between("count", "sum").unwrap_err().contains("no aggregate is left"));
        let nested = raw::encode(&(1, (2, 3))).unwrap();
        let change = MemberChange::between("count, sum, min", "count").unwrap();
        assert!(change.convert(Item(&nested), Item(&nested)).unwrap_err().to_string().contains("flat tuple"));
    }
}
