//! Storage that meets the alignment of blobs and arenas.

use core::ops::{Deref, DerefMut};

use crate::Error;

/// Blobs, arenas and states must start at a multiple of this many bytes.
pub const ALIGNMENT: usize = 16;

/// Bytes that start at a multiple of [`ALIGNMENT`].
#[repr(C, align(16))]
pub struct Aligned<Bytes: ?Sized>(pub Bytes);

/// Working memory for a [`Session`](crate::Session). `N` is the blob's `ram_bytes`.
pub type Arena<const N: usize> = Aligned<[u8; N]>;

impl<const N: usize> Arena<N> {
    /// A zeroed arena, which as a `static` takes no flash.
    pub const fn new() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Default for Arena<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Deref for Arena<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<const N: usize> DerefMut for Arena<N> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// Embeds a blob file as an aligned `&'static [u8]`, which stays in flash.
///
/// The result can initialise a `const`, from which [`Blob::ram_bytes_of`](crate::Blob::ram_bytes_of)
/// sizes an [`Arena`] at compile time.
#[macro_export]
macro_rules! include_blob {
    ($path:expr) => {{
        static ALIGNED: &$crate::Aligned<[u8]> = &$crate::Aligned(*include_bytes!($path));
        &ALIGNED.0
    }};
}

pub(crate) fn check_alignment(bytes: &[u8]) -> Result<(), Error> {
    match bytes.as_ptr().addr() % ALIGNMENT {
        remainder if remainder != 0 && !bytes.is_empty() => {
            Err(Error::Misaligned { required: ALIGNMENT, remainder })
        }
        _ => Ok(()),
    }
}
