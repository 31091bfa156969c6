//! Makes blocking requests on a few threads at once, so that their round trips overlap.

use millstream_core::Result;
use std::panic::resume_unwind;

/// Keeps the order of `items`. Each thread stops at its first error.
pub fn map_in_parallel<T: Sync, R: Send>(
    items: &[T],
    most_threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let run = |share: &[T]| share.iter().map(&work).collect::<Result<Vec<R>>>();
    if items.len() <= 1 || most_threads <= 1 {
        return run(items);
    }
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(most_threads));
        let threads = shares.map(|share| std::thread::Builder::new().spawn_scoped(scope, || run(share)));
        let mut results = Vec::with_capacity(items.len());
        for thread in threads.collect::<Result<Vec<_>, _>>()? {
            results.extend(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(results)
    })
}
