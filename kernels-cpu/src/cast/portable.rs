//! Conversion in plain Rust, by way of a block of the widest type of the source's kind.

use half::{bf16, f16};
use pellet_runtime::DType;
use pellet_runtime::kernel::{Call, Fault};
use zerocopy::{FromBytes, IntoBytes};

use super::CastParams;
use crate::support::BLOCK;

/// f32 or i64.
trait Wide: Copy + Default + PartialEq {
    fn float(self) -> f32;
    fn integer(self) -> i64;
}

impl Wide for f32 {
    fn float(self) -> f32 {
        self
    }

    fn integer(self) -> i64 {
        self as i64
    }
}

impl Wide for i64 {
    fn float(self) -> f32 {
        self as f32
    }

    fn integer(self) -> i64 {
        self
    }
}

pub fn run(call: &Call<'_>) -> Result<(), Fault> {
    let (from, to) = call.params::<CastParams>()?.dtypes()?;
    match from {
        DType::F32 => convert(call, to, |value: f32| value),
        DType::F16 => convert(call, to, |bits| f16::from_bits(bits).to_f32_const()),
        DType::Bf16 => convert(call, to, |bits| bf16::from_bits(bits).to_f32()),
        DType::I8 => convert(call, to, |value: i8| i64::from(value)),
        DType::U8 => convert(call, to, |value: u8| i64::from(value)),
        DType::Bool => convert(call, to, |value: u8| i64::from(value != 0)),
        DType::I16 => convert(call, to, |value: i16| i64::from(value)),
        DType::I32 => convert(call, to, |value: i32| i64::from(value)),
        DType::I64 => convert(call, to, |value: i64| value),
        _ => Err(Fault::Mismatch),
    }
}

fn convert<T: FromBytes + Copy, W: Wide>(
    call: &Call<'_>,
    to: DType,
    widen: impl Fn(T) -> W,
) -> Result<(), Fault> {
    let (input, mut block) = (call.input::<T>(0)?, [W::default(); BLOCK]);
    for row in call.range() {
        for (index, values) in input.row(row).chunks(BLOCK).enumerate() {
            let block = block.get_mut(..values.len()).ok_or(Fault::Mismatch)?;
            block.iter_mut().zip(values).for_each(|(wide, value)| *wide = widen(value.get()));
            store(call, (row, index * BLOCK), to, block)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn store<W: Wide>(
    call: &Call<'_>,
    at: (usize, usize),
    to: DType,
    block: &[W],
) -> Result<(), Fault> {
    fn put<T: FromBytes + IntoBytes + Copy>(
        call: &Call<'_>,
        (row, start): (usize, usize),
        values: impl Iterator<Item = T>,
    ) -> Result<(), Fault> {
        let cells = call.output::<T>(0)?.row(row).get(start..).ok_or(Fault::Mismatch)?;
        cells.iter().zip(values).for_each(|(cell, value)| cell.set(value));
        Ok(())
    }
    let (floats, integers) =
        (block.iter().map(|wide| wide.float()), block.iter().map(|wide| wide.integer()));
    match to {
        DType::F32 => put(call, at, floats),
        DType::F16 => put(call, at, floats.map(|value| f16::from_f32_const(value).to_bits())),
        DType::Bf16 => put(call, at, floats.map(|value| bf16::from_f32(value).to_bits())),
        DType::Bool => put(call, at, block.iter().map(|&wide| u8::from(wide != W::default()))),
        DType::I8 | DType::U8 => put(call, at, integers.map(|value| value as u8)),
        DType::I16 => put(call, at, integers.map(|value| value as i16)),
        DType::I32 => put(call, at, integers.map(|value| value as i32)),
        DType::I64 => put(call, at, integers),
        _ => Err(Fault::Mismatch),
    }
}
