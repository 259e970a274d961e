//! Binds the caller's own memory to ports, so that nothing is copied.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use crate::format::{Operand, PortRecord, Region};
use crate::{Blob, DType, Element, Error, PortId};

/// A port, and the caller's memory that stands in for it during a run.
#[derive(Debug)]
pub struct Descriptor<'m> {
    port: PortId,
    start: *mut u8,
    len: usize,
    dtype: Option<DType>,
    stride: Option<usize>,
    borrow: PhantomData<&'m mut [u8]>,
}

// SAFETY: a descriptor is a borrowed slice of plain data.
unsafe impl Send for Descriptor<'_> {}

impl<'m> Descriptor<'m> {
    /// Has the run read input `index` from `data`, which it never writes.
    pub fn input<T: Element>(index: usize, data: &'m [T]) -> Self {
        let bytes = zerocopy::IntoBytes::as_bytes(data);
        Self { dtype: Some(T::DTYPE), ..Self::input_bytes(index, bytes) }
    }

    /// Has the run write output `index` to `data`.
    pub fn output<T: Element>(index: usize, data: &'m mut [T]) -> Self {
        let bytes = zerocopy::IntoBytes::as_mut_bytes(data);
        Self { dtype: Some(T::DTYPE), ..Self::output_bytes(index, bytes) }
    }

    /// As [`input`](Self::input), for a port of any type.
    pub fn input_bytes(index: usize, data: &'m [u8]) -> Self {
        Self::new(PortId::Input(index), data.as_ptr().cast_mut(), data.len())
    }

    /// As [`output`](Self::output), for a port of any type.
    pub fn output_bytes(index: usize, data: &'m mut [u8]) -> Self {
        Self::new(PortId::Output(index), data.as_mut_ptr(), data.len())
    }

    fn new(port: PortId, start: *mut u8, len: usize) -> Self {
        Self { port, start, len, dtype: None, stride: None, borrow: PhantomData }
    }

    /// Says that rows start `bytes` apart, as in a crop of a larger frame. See
    /// [`Port::row_bytes`](crate::Port::row_bytes).
    #[must_use]
    pub fn with_stride(self, bytes: usize) -> Self {
        Self { stride: Some(bytes), ..self }
    }

    /// The port that it binds.
    pub fn port(&self) -> PortId {
        self.port
    }

    /// The memory, which may be written only if the port is an output.
    #[doc(hidden)]
    pub fn memory(&self) -> *mut [u8] {
        core::ptr::slice_from_raw_parts_mut(self.start, self.len)
    }

    /// Bytes from one row to the next, if that was given.
    pub fn stride(&self) -> Option<usize> {
        self.stride
    }

    /// Checks a whole chain against a blob. A back end calls this before it applies any of it.
    #[doc(hidden)]
    pub fn check_all(chain: &[Self], blob: &Blob<'_>) -> Result<(), Error> {
        for (index, descriptor) in chain.iter().enumerate() {
            descriptor.check(blob)?;
            if chain.iter().take(index).any(|earlier| earlier.port == descriptor.port) {
                return Err(Error::BoundTwice(descriptor.port));
            }
        }
        Ok(())
    }

    fn check(&self, blob: &Blob<'_>) -> Result<(), Error> {
        let (port, described) = (self.port, blob.port(self.port)?);
        let (expected, row_bytes) = (described.dtype(), described.row_bytes());
        if let Some(given) = self.dtype.filter(|&given| given != expected) {
            return Err(Error::WrongType { port, expected, given });
        }
        let remainder = self.start.addr() & (expected.size() - 1);
        if remainder != 0 {
            return Err(Error::Misaligned { required: expected.size(), remainder });
        }
        let stride = self.stride.unwrap_or(row_bytes);
        if stride < row_bytes || stride & (expected.size() - 1) != 0 {
            return Err(Error::BadStride { port, row_bytes, given: stride });
        }
        let gaps = described.record.rows as usize - 1;
        let needed = gaps.saturating_mul(stride).saturating_add(row_bytes);
        if self.len < needed {
            return Err(Error::BufferTooSmall { port, needed, given: self.len });
        }
        if stride != row_bytes {
            let index = blob.port_index(port);
            let is_ours =
                |each: &&Operand| each.region == Region::PORT && index == each.port.into();
            let mut uses = blob.operands.iter().filter(is_ours);
            if uses.any(|operand| spread(operand, described.record, stride).is_none()) {
                return Err(Error::NeedsDenseRows(port));
            }
        }
        Ok(())
    }
}

/// The offset and pitch of an operand whose port has its rows `stride` bytes apart, if each of the
/// operand's rows lies within one of the port's.
pub(crate) fn spread(
    operand: &Operand,
    port: &PortRecord,
    stride: usize,
) -> Option<(usize, usize)> {
    let row_bytes = port.row_bytes as usize;
    let (offset, pitch) = (operand.offset as usize, operand.pitch as usize);
    if stride == row_bytes {
        return Some((offset, pitch));
    }
    let (row, column) = (offset.checked_div(row_bytes)?, offset.checked_rem(row_bytes)?);
    let keeps_column = operand.ring == 1 || pitch.checked_rem(row_bytes)? == 0;
    let fits = keeps_column && operand.row_bytes as usize <= row_bytes - column;
    let pitch = pitch.checked_div(row_bytes)?.wrapping_mul(stride);
    fits.then_some((row.wrapping_mul(stride).wrapping_add(column), pitch))
}

/// Up to `N` [`Descriptor`]s, which a run applies all together or not at all. Ports that it does
/// not name stay in the arena.
#[derive(Debug, Default)]
pub struct Chain<'m, const N: usize>(heapless::Vec<Descriptor<'m>, N>);

impl<'m, const N: usize> Chain<'m, N> {
    /// A chain that binds nothing.
    pub const fn new() -> Self {
        Self(heapless::Vec::new())
    }

    /// Adds a descriptor.
    pub fn push(&mut self, descriptor: Descriptor<'m>) -> Result<&mut Self, Error> {
        self.0.push(descriptor).map_err(|_| Error::ChainFull { capacity: N })?;
        Ok(self)
    }
}

impl<'m, const N: usize> Deref for Chain<'m, N> {
    type Target = [Descriptor<'m>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<const N: usize> DerefMut for Chain<'_, N> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
