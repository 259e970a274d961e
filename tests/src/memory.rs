//! Memory for tests that place an arena or a blob themselves.

use std::ops::{Deref, DerefMut};

use pellet_runtime::ALIGNMENT;

const CANARY: u8 = 0xc5;
const CANARY_BYTES: usize = 256;

/// Aligned bytes between canaries, which are checked when this is dropped.
pub struct Guarded {
    whole: Vec<u8>,
    start: usize,
    len: usize,
}

impl Guarded {
    /// `len` bytes, which hold no zeros.
    pub fn new(len: usize) -> Self {
        Self::misaligned(len, 0)
    }

    /// `len` bytes that start `offset` past a multiple of [`ALIGNMENT`].
    pub fn misaligned(len: usize, offset: usize) -> Self {
        let whole = vec![CANARY; len + offset + ALIGNMENT + 2 * CANARY_BYTES];
        let start = whole.as_ptr().align_offset(ALIGNMENT) + CANARY_BYTES + offset;
        Self { whole, start, len }
    }

    /// An aligned copy.
    pub fn of(bytes: &[u8]) -> Self {
        let mut copy = Self::new(bytes.len());
        copy.copy_from_slice(bytes);
        copy
    }
}

impl Deref for Guarded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.whole[self.start..][..self.len]
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.whole[self.start..][..self.len]
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let mut outside =
            self.whole[..self.start].iter().chain(&self.whole[self.start + self.len..]);
        assert!(
            std::thread::panicking() || outside.all(|it| *it == CANARY),
            "a canary was overwritten"
        );
    }
}
