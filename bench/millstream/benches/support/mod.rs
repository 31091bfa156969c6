//! What the benchmarks share.

use millstream::Result;

/// A figure of this process from `/proc`: `VmRSS:` is its memory now, and `VmHWM:` at its peak.
pub fn memory_mb(label: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(kibibytes.ok_or("/proc/self/status lacks a figure")?.parse::<f64>()? * 1024.0 / 1e6)
}
