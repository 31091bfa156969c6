//! Asks for a batch's memory before it is used. It has last been in another core's cache, which is slow to reach.

const AHEAD_BYTES: usize = 1024;

/// A store waits until its cache line is this core's own, and only a few can wait at once. This made a shuffle of
/// 16-byte records into a keyed stage a fifth faster on two workers.
#[inline(always)]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
pub(super) fn before_writing<T>(next: *const T) {
    let ahead = next.wrapping_byte_add(AHEAD_BYTES);
    // SAFETY: a prefetch is only a hint, and is allowed for any address. An x86-64 processor that does not know this
    // one passes over it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) ahead.addr(), options(nomem, nostack, preserves_flags));
    }
    let _ = ahead;
}
