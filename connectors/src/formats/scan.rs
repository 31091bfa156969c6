//! Looks at 16 bytes at once. Each function gives one bit for each byte, the lowest for the first.
//!
//! All intrinsics of the readers and writers are here. They are those of SSE2, which every x86-64 processor has, so no
//! compiler flag is needed. Other processors, and the feature `portable`, use arithmetic on words.

#[cfg(any(not(target_arch = "x86_64"), feature = "portable"))]
use portable as chosen;
#[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
use sse2 as chosen;

pub(super) type Vector = [u8; 16];

/// The `N` bytes at `at`, if there are as many. In a loop this takes one comparison.
#[inline(always)]
pub(super) fn chunk_at<const N: usize>(bytes: &[u8], at: usize) -> Option<&[u8; N]> {
    if bytes.len() < N || at > bytes.len() - N {
        std::hint::cold_path();
        return None;
    }
    bytes[at..].first_chunk()
}

/// The places at which the two are equal.
#[inline(always)]
pub(super) fn equal(bytes: &Vector, others: &Vector) -> u16 {
    chosen::equal(bytes, others)
}

/// The places of quotes, backslashes and control characters, which end the plain text of a JSON string.
#[inline(always)]
pub(super) fn string_stops(bytes: &Vector) -> u16 {
    chosen::string_stops(bytes)
}

/// The places of any of `wanted`.
#[cfg(feature = "files")]
#[inline(always)]
pub(super) fn any_of<const N: usize>(bytes: &Vector, wanted: [u8; N]) -> u16 {
    chosen::any_of(bytes, wanted)
}

/// Runs `work`, which must be inlined, with the instructions for bits and wide vectors if the processor has them.
#[cfg(feature = "files")]
#[inline(always)]
pub(super) fn with_best_instructions<T>(work: impl FnOnce() -> T) -> T {
    chosen::with_best_instructions(work)
}

/// Joins the bits of up to four vectors.
#[inline(always)]
pub(super) fn across<const BYTES: usize>(bytes: &[u8; BYTES], bits_of: impl Fn(&Vector) -> u16) -> u64 {
    let (vectors, mut bits) = (bytes.as_chunks().0, 0);
    for (index, vector) in vectors.iter().enumerate() {
        bits |= u64::from(bits_of(vector)) << (16 * index);
    }
    bits
}

#[cfg(all(target_arch = "x86_64", any(test, not(feature = "portable"))))]
#[expect(unsafe_code, reason = "intrinsics")]
mod sse2 {
    // SAFETY: SSE2 is a part of x86-64, and the only access to memory is the unaligned load of a whole `Vector`.

    use super::Vector;
    use std::arch::x86_64::*;

    #[inline(always)]
    fn load(bytes: &Vector) -> __m128i {
        unsafe { _mm_loadu_si128(bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn matches(bytes: __m128i, byte: u8) -> __m128i {
        unsafe { _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte.cast_signed())) }
    }

    #[inline(always)]
    pub fn equal(bytes: &Vector, others: &Vector) -> u16 {
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(load(bytes), load(others))) as u16 }
    }

    #[inline(always)]
    pub fn string_stops(bytes: &Vector) -> u16 {
        let bytes = load(bytes);
        unsafe {
            // Flipping this bit keeps the control characters among themselves, and puts the quote right after them.
            let flipped = _mm_xor_si128(bytes, _mm_set1_epi8(0x02));
            let is_low = _mm_cmpeq_epi8(_mm_min_epu8(flipped, _mm_set1_epi8(0x20)), flipped);
            _mm_movemask_epi8(_mm_or_si128(is_low, matches(bytes, b'\\'))) as u16
        }
    }

    #[cfg(feature = "files")]
    #[inline(always)]
    pub fn any_of<const N: usize>(bytes: &Vector, wanted: [u8; N]) -> u16 {
        let bytes = load(bytes);
        unsafe {
            let mut found = _mm_setzero_si128();
            for byte in wanted {
                found = _mm_or_si128(found, matches(bytes, byte));
            }
            _mm_movemask_epi8(found) as u16
        }
    }

    #[cfg(all(feature = "files", not(feature = "portable")))]
    #[inline(always)]
    pub fn with_best_instructions<T>(work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn extended<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        #[inline(never)]
        fn basic<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        let has_them =
            is_x86_feature_detected!("avx2") & is_x86_feature_detected!("bmi1") & is_x86_feature_detected!("popcnt");
        // SAFETY: the processor has just been found to have these instructions.
        if has_them { unsafe { extended(work) } } else { basic(work) }
    }
}

#[cfg(any(not(target_arch = "x86_64"), feature = "portable", test))]
mod portable {
    use super::Vector;

    const ONES: u64 = u64::MAX / 0xFF;

    /// The top bit of each byte that is zero.
    #[inline(always)]
    fn zeros(word: u64) -> u64 {
        !(((word & (0x7F * ONES)) + 0x7F * ONES) | word) & (0x80 * ONES)
    }

    #[inline(always)]
    fn matches(word: u64, byte: u8) -> u64 {
        zeros(word ^ (u64::from(byte) * ONES))
    }

    #[inline(always)]
    fn words(bytes: &Vector) -> [u64; 2] {
        let whole = u128::from_le_bytes(*bytes);
        [whole as u64, (whole >> 64) as u64]
    }

    /// Gathers the top bits of the bytes.
    #[inline(always)]
    fn bits(tops: [u64; 2]) -> u16 {
        u16::from_le_bytes(tops.map(|tops| ((tops >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8))
    }

    #[inline(always)]
    pub fn equal(bytes: &Vector, others: &Vector) -> u16 {
        let (bytes, others) = (words(bytes), words(others));
        bits([zeros(bytes[0] ^ others[0]), zeros(bytes[1] ^ others[1])])
    }

    #[inline(always)]
    pub fn string_stops(bytes: &Vector) -> u16 {
        bits(words(bytes).map(|word| zeros(word & (0xE0 * ONES)) | matches(word, b'"') | matches(word, b'\\')))
    }

    #[cfg(feature = "files")]
    #[inline(always)]
    pub fn any_of<const N: usize>(bytes: &Vector, wanted: [u8; N]) -> u16 {
        bits(words(bytes).map(|word| wanted.iter().fold(0, |found, &byte| found | matches(word, byte))))
    }

    #[cfg(all(feature = "files", any(not(target_arch = "x86_64"), feature = "portable")))]
    #[inline(never)]
    pub fn with_best_instructions<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits_where(is_set: impl Fn(usize) -> bool) -> u16 {
        (0..16).map(|place| u16::from(is_set(place)) << place).sum()
    }

    /// Every byte at every place, beside the neighbours that carry or borrow in arithmetic on words.
    fn vectors() -> impl Iterator<Item = Vector> {
        let with = |(place, byte, rest)| std::array::from_fn(|own| if own == place { byte } else { rest });
        let places = (0..16).flat_map(|place| (0..=255).map(move |byte| (place, byte)));
        places.flat_map(|(place, byte)| [0, 1, b'"', b',', 0x7F, 0x80, 0xFF].map(|rest| (place, byte, rest))).map(with)
    }

    macro_rules! finds_what_a_loop_finds {
        ($path:ident) => {
            for bytes in vectors() {
                let others = *b"\0\x01\"\\,az\x7F\x80\xFF{}\n\r:0";
                assert_eq!($path::equal(&bytes, &others), bits_where(|at| bytes[at] == others[at]));
                assert_eq!($path::string_stops(&bytes), bits_where(|at| matches!(bytes[at], ..0x20 | b'"' | b'\\')));
                #[cfg(feature = "files")]
                assert_eq!($path::any_of(&bytes, *b",\n\r"), bits_where(|at| b",\n\r".contains(&bytes[at])));
            }
        };
    }

    #[test]
    fn the_portable_path_finds_what_a_loop_finds() {
        finds_what_a_loop_finds!(portable);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_intrinsics_find_what_a_loop_finds() {
        finds_what_a_loop_finds!(sse2);
    }
}
