//! Runs a blob that is being compiled, on the portable kernels.

use pellet_runtime::{ALIGNMENT, Program, Session};

use crate::Error;
use crate::emit::Writer;

/// Verifies the blob as a board would, and gives `body` a session on it.
pub fn with_session<T>(
    blob: &Writer,
    body: impl FnOnce(&mut Session<'_>) -> T,
) -> Result<T, Error> {
    let internal = |error: pellet_runtime::Error| Error::Internal(error.to_string());
    let (bytes, mut storage, mut ram) = (blob.finish()?, Vec::new(), Vec::new());
    let in_place = aligned(&mut storage, bytes.len());
    in_place.copy_from_slice(&bytes);
    let program = Program::load(in_place, pellet_kernels_cpu::PORTABLE).map_err(internal)?;
    let ram = aligned(&mut ram, program.blob().ram_bytes());
    Ok(body(&mut Session::new(program, ram).map_err(internal)?))
}

fn aligned(storage: &mut Vec<u8>, len: usize) -> &mut [u8] {
    *storage = vec![0; len + ALIGNMENT];
    let start = storage.as_ptr().align_offset(ALIGNMENT);
    &mut storage[start..start + len]
}
