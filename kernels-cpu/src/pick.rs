//! Tables of only some kernels, made while firmware is compiled, so that the linker drops the rest.

use core::mem::offset_of;

use pellet_runtime::format::{Header, Section, SectionKind, Span, StageRecord};
use pellet_runtime::kernel::Kernel;

use crate::BUILT_IN;

/// A table of the [`BUILT_IN`] kernels that these embedded blobs use, and no others.
///
/// ```
/// # const BLOB: &[u8] = &[];
/// const KERNELS: &[&pellet_runtime::kernel::Kernel] = pellet_kernels_cpu::kernels_for!(BLOB);
/// ```
#[macro_export]
macro_rules! kernels_for {
    ($($blob:expr),+ $(,)?) => {{
        const WANTED: $crate::pick::Wanted<'_> = $crate::pick::Wanted::UsedBy(&[$($blob),+]);
        const { &WANTED.table::<{ WANTED.count() }>() }
    }};
}

/// Which kernels to keep.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// Every one.
    All,
    /// Those with these IDs.
    Ids(&'a [u16]),
    /// Those that these blobs use. Bytes that are no blob use none, and loading them says why.
    UsedBy(&'a [&'a [u8]]),
}

impl Wanted<'_> {
    /// How many there are.
    pub const fn count(self) -> usize {
        let (mut index, mut count) = (0, 0);
        while index < BUILT_IN.len() {
            count += self.includes(BUILT_IN[index].id().0) as usize;
            index += 1;
        }
        count
    }

    /// The first `N` of them. Call it only in a constant.
    pub const fn table<const N: usize>(self) -> [&'static Kernel; N] {
        let (mut index, mut count, mut table) = (0, 0, [BUILT_IN[0]; N]);
        while count < N {
            table[count] = BUILT_IN[index];
            count += self.includes(BUILT_IN[index].id().0) as usize;
            index += 1;
        }
        table
    }

    const fn includes(self, id: u16) -> bool {
        let mut rest = self;
        loop {
            rest = match rest {
                Self::All => return true,
                Self::Ids([]) | Self::UsedBy([]) => return false,
                Self::Ids([first, ..]) if *first == id => return true,
                Self::UsedBy([first, ..]) if uses(first, id) => return true,
                Self::Ids([_, others @ ..]) => Self::Ids(others),
                Self::UsedBy([_, others @ ..]) => Self::UsedBy(others),
            }
        }
    }
}

const fn uses(blob: &[u8], id: u16) -> bool {
    let (mut stage, end) = stages(blob);
    while stage < end && stage < blob.len() {
        if half(blob, stage + offset_of!(StageRecord, kernel)) == id {
            return true;
        }
        stage += size_of::<StageRecord>();
    }
    false
}

/// Where the table of stages starts and ends.
const fn stages(blob: &[u8]) -> (usize, usize) {
    let (mut section, mut left) =
        (size_of::<Header>(), half(blob, offset_of!(Header, section_count)));
    while left > 0 && section < blob.len() {
        if half(blob, section + offset_of!(Section, kind)) == SectionKind::STAGES.0 {
            let span = section + offset_of!(Section, span);
            let start = word(blob, span + offset_of!(Span, offset));
            return (start, start.saturating_add(word(blob, span + offset_of!(Span, len))));
        }
        (section, left) = (section + size_of::<Section>(), left - 1);
    }
    (0, 0)
}

const fn half(bytes: &[u8], at: usize) -> u16 {
    if at + 1 < bytes.len() { u16::from_le_bytes([bytes[at], bytes[at + 1]]) } else { 0 }
}

const fn word(bytes: &[u8], at: usize) -> usize {
    half(bytes, at) as usize | (half(bytes, at + 2) as usize) << 16
}
