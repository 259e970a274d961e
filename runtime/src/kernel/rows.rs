//! An operand's rows, as a kernel sees them.

use core::cell::Cell;
use core::marker::PhantomData;

use crate::memory::Ring;

/// An element that a kernel may read, and that its own outputs may overwrite.
#[repr(transparent)]
pub struct ReadCell<T>(Cell<T>);

impl<T: Copy> ReadCell<T> {
    /// Its present value.
    #[inline(always)]
    pub fn get(&self) -> T {
        self.0.get()
    }
}

/// The rows of an operand, whose elements are [`ReadCell`]s for an input and [`Cell`]s for an
/// output. One row need not follow another in memory.
pub struct Rows<'a, E> {
    ring: Ring,
    elements: PhantomData<&'a [E]>,
}

impl<E> Clone for Rows<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Rows<'_, E> {}

impl<'a, E> Rows<'a, E> {
    /// # Safety
    ///
    /// `ring` came from a `Memory` that lives for `'a`. `E` is a cell of plain data, and is one
    /// that can be written only if the operand is an output.
    #[inline(always)]
    pub(super) unsafe fn new(ring: Ring) -> Option<Self> {
        let is_aligned = (ring.start.addr() | ring.pitch).is_multiple_of(align_of::<E>());
        is_aligned.then_some(Self { ring, elements: PhantomData })
    }

    /// Rows in the tensor.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.ring.rows
    }

    /// Elements in each row.
    #[inline(always)]
    pub fn row_len(&self) -> usize {
        self.ring.row_bytes / size_of::<E>()
    }

    /// A row. An `index` past the last one wraps round the ring, so it stays inside the operand.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [E] {
        // SAFETY: the verifier and `Memory` keep every slot inside borrowed memory, `new` checked
        // the alignment, and cells allow the aliasing.
        unsafe { core::slice::from_raw_parts(self.ring.row(index).cast(), self.row_len()) }
    }

    /// Up to `most` rows from `index` as one slice, and how many they are: those that do follow
    /// each other in memory, and always at least one.
    #[inline(always)]
    pub fn run(&self, index: usize, most: usize) -> (&'a [E], usize) {
        let is_dense = self.ring.pitch == self.row_len() * size_of::<E>();
        let to_ring_end = self.ring.slots.get() - self.ring.slot(index);
        let count = if is_dense { most.min(to_ring_end).max(1) } else { 1 };
        let start = self.ring.row(index).cast();
        // SAFETY: as for `row`, and these slots have no gaps between them.
        (unsafe { core::slice::from_raw_parts(start, count * self.row_len()) }, count)
    }
}
