//! Python's arrays as the memory of ports.

use std::slice;

use pellet_runtime::{Blob, Descriptor, PortId};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;

use crate::{LayoutError, failure};

/// An array that is held in place, and whose rows are those of a port.
pub struct Memory {
    buffer: PyUntypedBuffer,
    port: PortId,
    /// From its first byte to its last.
    span: usize,
    stride: usize,
}

impl Memory {
    pub fn new(array: &Bound<'_, PyAny>, port: PortId, blob: &Blob<'_>) -> PyResult<Self> {
        let (buffer, described) = (PyUntypedBuffer::get(array)?, blob.port(port).map_err(failure)?);
        let (bytes, row_bytes) = (described.byte_len(), described.row_bytes());
        let is_usable = buffer.len_bytes() == bytes
            && buffer.suboffsets().is_none()
            && buffer.buf_ptr().addr().is_multiple_of(described.dtype().size())
            && !(buffer.readonly() && matches!(port, PortId::Output(_)));
        let stride = stride(&buffer, row_bytes).filter(|_| is_usable).ok_or_else(|| {
            LayoutError::new_err(format!("{port} needs an aligned, writable array in C order"))
        })?;
        let gaps = bytes.checked_div(row_bytes).map_or(0, |rows| rows - 1);
        Ok(Self { buffer, port, span: gaps * stride + row_bytes, stride })
    }

    /// # Safety
    ///
    /// While the result lives, nothing else writes the array, nor reads it if it is an output.
    pub unsafe fn descriptor(&self) -> Descriptor<'_> {
        let start = self.buffer.buf_ptr().cast::<u8>();
        // SAFETY: `new` measured the span of the exported array, which the buffer keeps in place.
        let descriptor = unsafe {
            match self.port {
                PortId::Input(index) => {
                    Descriptor::input_bytes(index, slice::from_raw_parts(start, self.span))
                }
                PortId::Output(index) => {
                    Descriptor::output_bytes(index, slice::from_raw_parts_mut(start, self.span))
                }
            }
        };
        descriptor.with_stride(self.stride)
    }
}

/// The distance between rows of `row_bytes`, if each is in one piece and they are evenly spaced.
fn stride(buffer: &PyUntypedBuffer, row_bytes: usize) -> Option<usize> {
    if buffer.is_c_contiguous() {
        return Some(row_bytes);
    }
    let axes = buffer.shape().iter().zip(buffer.strides()).rev().filter(|(len, _)| **len != 1);
    let (mut extent, mut stride) = (buffer.item_size(), None);
    for (&len, &step) in axes {
        let step = usize::try_from(step).ok()?;
        if stride.is_none() && extent == row_bytes && step >= row_bytes {
            stride = Some(step);
        } else if step != extent {
            return None;
        }
        extent = step.checked_mul(len)?;
    }
    stride
}
