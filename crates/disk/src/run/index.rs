//! Finds the block of a run that can hold a hash.
//!
//! Hashes are spread evenly, so interpolation comes close to the block with few of the cache misses of a binary search.

const INTERPOLATIONS: usize = 3;
/// The interpolations nearly always end within this many blocks of the right one.
const NEAR: usize = 4;

/// The first hash of a block, and where the block starts. All entries of one hash are in one block.
#[derive(Clone, Copy)]
pub(super) struct BlockStart {
    pub hash: u64,
    pub offset: u64,
}

/// The last block that starts at or before `hash`.
#[inline]
pub(super) fn block_for(index: &[BlockStart], hash: u64) -> Option<usize> {
    let guess = interpolate(index, hash)?;
    let near = guess.saturating_sub(NEAR)..index.len().min(guess + NEAR);
    let is_near = index[near.start].hash <= hash && index.get(near.end).is_none_or(|next| hash < next.hash);
    let places = if is_near { near } else { 0..index.len() };
    (places.start + index[places].partition_point(|block| block.hash <= hash)).checked_sub(1)
}

/// Gives none only if there is no block.
#[inline]
fn interpolate(index: &[BlockStart], hash: u64) -> Option<usize> {
    let blocks_per_hash = index.len() as f64 / (index.last()?.hash as f64 - index[0].hash as f64);
    let mut guess = 0;
    for _ in 0..INTERPOLATIONS {
        let distance = (hash as f64 - index[guess].hash as f64) * blocks_per_hash;
        // The cast saturates, and turns the NaN of a single block into zero.
        guess = ((guess as f64 + distance) as usize).min(index.len() - 1);
    }
    Some(guess)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index_of(mut hashes: Vec<u64>) -> Vec<BlockStart> {
        hashes.sort_unstable();
        hashes.dedup();
        Vec::from_iter(hashes.into_iter().map(|hash| BlockStart { hash, offset: 0 }))
    }

    #[test]
    fn it_agrees_with_a_binary_search_however_the_hashes_are_spread() {
        let mut random = fastrand::Rng::with_seed(1);
        let spreads: [fn(u64) -> u64; 4] =
            [|hash| hash, |hash| hash >> (hash % 64), |hash| !(hash % 50), |hash| hash % 3];
        for (spread, blocks) in spreads.into_iter().flat_map(|spread| [0, 1, 2, 9, 3000].map(|blocks| (spread, blocks)))
        {
            let index = index_of(Vec::from_iter((0..blocks).map(|_| spread(random.u64(..)))));
            let edges = index.iter().flat_map(|block| [block.hash.wrapping_sub(1), block.hash]);
            for hash in edges.chain([0, u64::MAX]).chain((0..100).map(|_| random.u64(..))) {
                let expected = index.partition_point(|block| block.hash <= hash).checked_sub(1);
                assert_eq!(block_for(&index, hash), expected, "{hash} among {blocks}");
            }
        }
    }

    #[test]
    fn the_guess_is_nearly_always_near_when_they_are_spread_evenly() {
        let mut random = fastrand::Rng::with_seed(2);
        let index = index_of(Vec::from_iter((0..50_000).map(|_| random.u64(..) / 3)));
        let is_near =
            |&hash: &u64| interpolate(&index, hash).unwrap().abs_diff(block_for(&index, hash).unwrap()) < NEAR;
        assert!(index.iter().map(|block| block.hash).filter(is_near).count() > 35_000);
    }
}
