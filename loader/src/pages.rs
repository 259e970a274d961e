//! Page-aligned memory from the operating system.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memmap2::{Mmap, MmapMut, MmapOptions};

use crate::Error;

/// Mapping all pages in one call is several times quicker than faulting on each. Past this size a
/// false length in a blob could take all memory that way.
const MOST_POPULATED: usize = 256 << 20;

/// A blob's length is a `u32`.
const LONGEST_FILE: u64 = u32::MAX as u64;

fn options(len: usize) -> MmapOptions {
    let mut options = MmapOptions::new();
    options.len(len);
    if len <= MOST_POPULATED {
        options.populate();
    }
    options
}

/// `bytes` of zeroed memory.
pub(crate) fn zeroed(bytes: usize) -> Result<MmapMut, Error> {
    options(bytes).map_anon().map_err(|cause| Error::OutOfMemory { bytes, cause })
}

/// A copy of `bytes`.
pub(crate) fn copy(bytes: &[u8]) -> Result<Mmap, Error> {
    try_copy(bytes).map_err(|cause| Error::OutOfMemory { bytes: bytes.len(), cause })
}

fn try_copy(bytes: &[u8]) -> io::Result<Mmap> {
    let mut pages = options(bytes.len()).map_anon()?;
    pages.copy_from_slice(bytes);
    pages.make_read_only()
}

/// A file's bytes: mapped, or copied if it is a pipe.
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        let mut bytes = Vec::new();
        file.take(LONGEST_FILE).read_to_end(&mut bytes)?;
        return try_copy(&bytes);
    }
    // SAFETY: the mapping is read-only, and `OwnedBlob::open` asks that a file in use be replaced
    // and never rewritten, as a shared library must be.
    unsafe { options(metadata.len().min(LONGEST_FILE) as usize).map(&file) }
}
