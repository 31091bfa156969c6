//! A job of 20 stages, three of them keyed, whose rebuild `bench/all.py` times beside the same job on Renoir.

use millstream::prelude::*;

fn main() -> Result {
    let job = stream!({
        source(iter(0..1000u64))
            .map(|n| n.wrapping_mul(3) + 1)
            .filter(|n| n % 11 != 0)
            .flat_map(|n| [n, n ^ 1])
            .filter_map(|n| n.checked_sub(1))
            .key_by(|n| n % 100)
            .map_with_state(0u64, |sum, n| {
                *sum = sum.wrapping_add(n);
                *sum
            })
            .map(|n| n >> 1)
            .map(|n| n.wrapping_mul(5) + 2)
            .filter(|n| n % 13 != 0)
            .flat_map(|n| [n, n ^ 2])
            .filter_map(|n| n.checked_sub(2))
            .key_by(|n| n % 200)
            .map_with_state(0u64, |sum, n| {
                *sum = sum.wrapping_add(n);
                *sum
            })
            .map(|n| n >> 1)
            .map(|n| n.wrapping_mul(7) + 3)
            .filter(|n| n % 17 != 0)
            .flat_map(|n| [n, n ^ 3])
            .filter_map(|n| n.checked_sub(3))
            .key_by(|n| n % 300)
            .map_with_state(0u64, |sum, n| {
                *sum = sum.wrapping_add(n);
                *sum
            })
            .map(|n| n >> 1)
            .sink(for_each(|n| _ = std::hint::black_box(n)));
    });
    job.run(&Options::default())?;
    Ok(())
}
