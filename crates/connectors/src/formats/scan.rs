//! Looks at many bytes at once. Each function gives one bit for each byte, the lowest for the first.
//!
//! All intrinsics of the readers and writers are here. They need no compiler flag: every x86-64 processor has SSE2, and
//! AVX2 is detected when the program runs. Other processors, and the feature `portable`, use arithmetic on words.

#[cfg(any(not(target_arch = "x86_64"), feature = "portable"))]
use portable as chosen;
#[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
use x86 as chosen;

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

/// Looks at 64 bytes at once, with the best instructions that the processor has.
#[cfg(feature = "files")]
#[derive(Clone, Copy)]
pub(super) struct Scanner {
    // Invariant: it is set only if the processor has AVX2.
    #[cfg_attr(any(not(target_arch = "x86_64"), feature = "portable"), expect(dead_code))]
    is_wide: bool,
}

#[cfg(feature = "files")]
impl Scanner {
    /// `work` is compiled for each set of instructions, so it must be inlined.
    #[inline(always)]
    pub fn with<T>(work: impl FnOnce(Scanner) -> T) -> T {
        chosen::with_scanner(work)
    }

    /// The places of any of `wanted`.
    #[inline(always)]
    pub fn any_of<const N: usize>(self, bytes: &[u8; 64], wanted: [u8; N]) -> u64 {
        #[cfg(all(target_arch = "x86_64", not(feature = "portable")))]
        if self.is_wide {
            return x86::any_of_wide(self, bytes, wanted);
        }
        across(bytes, |vector| chosen::any_of(vector, wanted))
    }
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
mod x86 {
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
    pub fn any_of_wide<const N: usize>(scanner: super::Scanner, bytes: &[u8; 64], wanted: [u8; N]) -> u64 {
        assert!(scanner.is_wide);
        let mut bits = 0;
        for (index, half) in bytes.as_chunks::<32>().0.iter().enumerate() {
            // SAFETY: a wide scanner shows that the processor has AVX2, and the load is of a whole chunk.
            unsafe {
                let (half, mut found) = (_mm256_loadu_si256(half.as_ptr().cast()), _mm256_setzero_si256());
                for byte in wanted {
                    found = _mm256_or_si256(found, _mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte.cast_signed())));
                }
                bits |= u64::from(_mm256_movemask_epi8(found).cast_unsigned()) << (32 * index);
            }
        }
        bits
    }

    #[cfg(all(feature = "files", not(feature = "portable")))]
    #[inline(always)]
    pub fn with_scanner<T>(work: impl FnOnce(super::Scanner) -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn wide<T>(work: impl FnOnce(super::Scanner) -> T) -> T {
            work(super::Scanner { is_wide: true })
        }

        #[inline(never)]
        fn narrow<T>(work: impl FnOnce(super::Scanner) -> T) -> T {
            work(super::Scanner { is_wide: false })
        }

        let is_wide =
            is_x86_feature_detected!("avx2") & is_x86_feature_detected!("bmi1") & is_x86_feature_detected!("popcnt");
        // SAFETY: the processor has just been found to have these instructions.
        if is_wide { unsafe { wide(work) } } else { narrow(work) }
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
    pub fn with_scanner<T>(work: impl FnOnce(super::Scanner) -> T) -> T {
        work(super::Scanner { is_wide: false })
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
    #[cfg(feature = "files")]
    fn a_scanner_finds_what_a_loop_finds() {
        for place in 0..64 {
            let bytes = std::array::from_fn(|own| if own == place || own == 40 { b',' } else { 128 + own as u8 });
            assert_eq!(Scanner::with(|scanner| scanner.any_of(&bytes, *b"\n,")), 1 << place | 1 << 40);
        }
    }

    #[test]
    fn the_portable_path_finds_what_a_loop_finds() {
        finds_what_a_loop_finds!(portable);
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_intrinsics_find_what_a_loop_finds() {
        finds_what_a_loop_finds!(x86);
    }
}
