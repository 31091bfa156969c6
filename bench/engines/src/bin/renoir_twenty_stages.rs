//! The job of `benches/twenty_stages.rs` on Renoir.

use renoir::{RuntimeConfig, StreamContext};

fn main() {
    let context = StreamContext::new(RuntimeConfig::local(2).expect("a valid parallelism"));
    context
        .stream_iter(0..1000u64)
        .map(|n| n.wrapping_mul(3) + 1)
        .filter(|n| n % 11 != 0)
        .flat_map(|n| [n, n ^ 1])
        .filter_map(|n| n.checked_sub(1))
        .group_by(|n| n % 100)
        .rich_map({
            let mut sum = 0u64;
            move |(_, n)| {
                sum = sum.wrapping_add(n);
                sum
            }
        })
        .drop_key()
        .map(|n| n >> 1)
        .map(|n| n.wrapping_mul(5) + 2)
        .filter(|n| n % 13 != 0)
        .flat_map(|n| [n, n ^ 2])
        .filter_map(|n| n.checked_sub(2))
        .group_by(|n| n % 200)
        .rich_map({
            let mut sum = 0u64;
            move |(_, n)| {
                sum = sum.wrapping_add(n);
                sum
            }
        })
        .drop_key()
        .map(|n| n >> 1)
        .map(|n| n.wrapping_mul(7) + 3)
        .filter(|n| n % 17 != 0)
        .flat_map(|n| [n, n ^ 3])
        .filter_map(|n| n.checked_sub(3))
        .group_by(|n| n % 300)
        .rich_map({
            let mut sum = 0u64;
            move |(_, n)| {
                sum = sum.wrapping_add(n);
                sum
            }
        })
        .drop_key()
        .map(|n| n >> 1)
        .for_each(|n| _ = std::hint::black_box(n));
    context.execute_blocking();
}
