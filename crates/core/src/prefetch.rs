//! Claims memory for writing ahead of time. What crosses an exchange has last been in another core's cache, a store
//! waits until its cache line is this core's own, and only a few stores can wait at once.

use std::hash::{Hash, Hasher};

const AHEAD_BYTES: usize = 1024;

/// On two workers, this made a keyed count of small records a fifth faster, and one of words too.
#[inline(always)]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
pub fn claim(address: usize) {
    // SAFETY: a prefetch is only a hint, and is allowed for any address. An x86-64 processor that does not know this
    // one passes over it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    let _ = address;
}

/// For memory that is only to be read, which the other core then keeps too.
#[inline(always)]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
pub fn fetch(address: usize) {
    // SAFETY: a prefetch is only a hint, and is allowed for any address. Every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    let _ = address;
}

/// For a list that is being filled.
#[inline(always)]
pub fn beyond<T>(list: &[T]) {
    claim(list.as_ptr_range().end.addr().wrapping_add(AHEAD_BYTES));
}

/// For the key of a record that is soon to be dropped, since freeing a text writes to it.
#[inline(always)]
pub fn texts_of<K: Hash>(key: &K) {
    struct Claimer;

    impl Hasher for Claimer {
        fn finish(&self) -> u64 {
            0
        }

        #[inline(always)]
        fn write_u8(&mut self, _: u8) {}

        #[inline(always)]
        fn write(&mut self, bytes: &[u8]) {
            claim(bytes.as_ptr().addr());
        }
    }

    if std::mem::needs_drop::<K>() {
        key.hash(&mut Claimer);
    }
}
