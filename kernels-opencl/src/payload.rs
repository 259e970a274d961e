//! The section that holds a blob's programs as Vulkan SPIR-V.
//!
//! It is a list of entries, each a program's [key](crate::Program::key) as a `u64`, a `u32` length, and
//! that many bytes. A program whose source has changed has another key, so a stale entry is not found.

use pellet_runtime::Blob;
use pellet_runtime::format::SectionKind;

use crate::Program;

/// Adds a compiled program to a section.
pub fn append(section: &mut Vec<u8>, program: Program, spirv: &[u8]) {
    section.extend(program.key().to_le_bytes());
    section.extend((spirv.len() as u32).to_le_bytes());
    section.extend(spirv);
}

/// A program's SPIR-V, if the blob has it.
pub fn find<'a>(blob: &Blob<'a>, program: Program) -> Option<&'a [u8]> {
    let (wanted, mut rest) = (program.key(), blob.section(SectionKind::OPENCL_PAYLOAD));
    loop {
        let (key, after_key) = rest.split_first_chunk()?;
        let (len, after_len) = after_key.split_first_chunk()?;
        let spirv;
        (spirv, rest) = after_len.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        if u64::from_le_bytes(*key) == wanted {
            return Some(spirv);
        }
    }
}
