//! The commonest elementwise arithmetic on application cores.
#![allow(unsafe_op_in_unsafe_fn, reason = "each function states one contract for its whole body")]

use core::cell::Cell;

use pellet_runtime::kernel::{Call, Fault, ReadCell};
use zerocopy::{FromBytes, IntoBytes};

use super::broadcast::each_run;
use super::{ADD_SHIFT, AddParams, Addend, BinaryOp, BinaryParams, portable};
use crate::fixed_point::Scale;
use crate::nest::Level;
use crate::simd::{Floats, Ints, Isa};
use crate::support::params_and_list;

/// The most lanes of any instruction set.
const MOST_LANES: usize = 16;

/// An operation on whole vectors in memory.
trait Operation<T> {
    /// Stores the first `count` results.
    unsafe fn apply(&self, a: *const T, b: *const T, to: *mut T, count: usize);
}

/// Applies an operation to every run, reading each vector before it writes that vector.
#[inline(always)]
unsafe fn each_vector<I: Isa, T: FromBytes + IntoBytes + Copy>(
    call: &Call<'_>,
    levels: &[Level],
    operation: &impl Operation<T>,
) -> Result<(), Fault> {
    each_run::<T, T>(call, levels, |a, b, cells| {
        I::enter(
            #[inline(always)]
            || one_run::<I, T>([a, b], cells, operation),
        );
        Ok(())
    })
}

/// `each_run` makes each input as long as `cells`, or one element to repeat.
#[inline(always)]
unsafe fn one_run<I: Isa, T: FromBytes + Copy>(
    inputs: [&[ReadCell<T>]; 2],
    cells: &[Cell<T>],
    operation: &impl Operation<T>,
) {
    let mut spare = inputs.map(|input| [(*input.as_ptr()).get(); MOST_LANES]);
    let masks = inputs.map(|input| if input.len() == 1 { 0 } else { usize::MAX });
    let [a, b] = [0, 1].map(|side| match masks[side] {
        0 => spare[side].as_ptr(),
        _ => inputs[side].as_ptr().cast(),
    });
    let (to, whole) = (cells.as_ptr().cast::<T>().cast_mut(), cells.len() / I::LANES * I::LANES);
    let mut at = 0;
    while at < whole {
        operation.apply(a.add(at & masks[0]), b.add(at & masks[1]), to.add(at), I::LANES);
        at += I::LANES;
    }
    if whole < cells.len() {
        for (spare, input) in spare.iter_mut().zip(inputs) {
            let rest = input.get(whole..).unwrap_or_default();
            spare.iter_mut().zip(rest).for_each(|(to, from)| *to = from.get());
        }
        operation.apply(spare[0].as_ptr(), spare[1].as_ptr(), to.add(whole), cells.len() - whole);
    }
}

struct Add<I: Ints> {
    /// Each operand's zero point and, unless it is exactly a half, its scale.
    addends: [(I::Int, Option<I::Scaler>); 2],
    subtracts: bool,
    scaler: I::Scaler,
    /// The output's zero point, and its bounds.
    limits: [I::Int; 3],
}

impl<I: Ints> Add<I> {
    #[inline(always)]
    unsafe fn scaler(scale: Scale) -> I::Scaler {
        I::scaler(I::splat(scale.multiplier), I::splat(scale.shift))
    }

    #[inline(always)]
    unsafe fn addend(Addend { zero_point, scale }: Addend) -> (I::Int, Option<I::Scaler>) {
        // The operand with the larger scale always has this one.
        let is_half = scale == Scale { multiplier: 1 << 30, shift: 0 };
        (I::splat(zero_point), if is_half { None } else { Some(Self::scaler(scale)) })
    }

    #[inline(always)]
    unsafe fn scaled(&self, side: usize, from: *const i8) -> I::Int {
        let (zero_point, scaler) = &self.addends[side];
        let values = I::sub(I::load_i8(from), *zero_point);
        match scaler {
            Some(scaler) => I::scale(I::shift_left(values, I::splat(ADD_SHIFT as i32)), scaler),
            None => I::shift_left(values, I::splat(ADD_SHIFT as i32 - 1)),
        }
    }
}

impl<I: Ints> Operation<i8> for Add<I> {
    #[inline(always)]
    unsafe fn apply(&self, a: *const i8, b: *const i8, to: *mut i8, count: usize) {
        let (a, b, [zero_point, min, max]) = (self.scaled(0, a), self.scaled(1, b), self.limits);
        let sums = if self.subtracts { I::sub(a, b) } else { I::add(a, b) };
        let values = I::add(I::scale(sums, &self.scaler), zero_point);
        I::store_i8(I::min(I::max(values, min), max), to, count);
    }
}

/// # Safety
///
/// The stage has passed [`check_add`](super::check_add), and the CPU has `I`.
pub unsafe fn add<I: Ints>(call: &Call<'_>, _: &mut [u8]) -> Result<(), Fault> {
    let (params, levels) = params_and_list::<AddParams, _>(call)?;
    let AddParams { addends: [a, b], subtracts, scale, limits } = *params;
    let operation = I::enter(
        #[inline(always)]
        || Add::<I> {
            addends: [Add::<I>::addend(a), Add::<I>::addend(b)],
            subtracts: subtracts != 0,
            scaler: Add::<I>::scaler(scale),
            limits: [
                I::splat(limits.output_zero_point),
                I::splat(limits.min),
                I::splat(limits.max),
            ],
        },
    );
    each_vector::<I, i8>(call, levels, &operation)
}

struct Real<I> {
    op: BinaryOp,
    bounds: (f32, f32),
    isa: core::marker::PhantomData<I>,
}

impl<I: Floats> Operation<f32> for Real<I> {
    #[inline(always)]
    unsafe fn apply(&self, a: *const f32, b: *const f32, to: *mut f32, count: usize) {
        let (a, b) = (I::load(a), I::load(b));
        let values = match self.op {
            BinaryOp::Add => I::add(a, b),
            BinaryOp::Sub => I::sub(a, b),
            BinaryOp::Mul => I::mul(a, b),
            _ => I::div(a, b),
        };
        I::store(I::clamp(values, &[I::splat(self.bounds.0), I::splat(self.bounds.1)]), to, count);
    }
}

/// # Safety
///
/// The stage has passed [`check`](super::check), and the CPU has `I`.
pub unsafe fn float<I: Floats>(call: &Call<'_>, _: &mut [u8]) -> Result<(), Fault> {
    let (params, levels) = params_and_list::<BinaryParams, _>(call)?;
    match BinaryOp::from_code(params.op)? {
        op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div) => {
            let bounds = params.limits.float_range();
            each_vector::<I, f32>(call, levels, &Real::<I> { op, bounds, isa: Default::default() })
        }
        _ => portable::run::<f32>(call),
    }
}
