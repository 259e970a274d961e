//! The inner loop of convolution for the Cortex-M0, whose eight low registers hold no larger tile.

crate::mcu::assemble!("thumb1.s");

unsafe extern "C" {
    fn pellet_thumb1_dot(
        values: *const i8,
        weights: *const i8,
        end: *const i8,
        sums: &mut [i32; 4],
    );
}

/// The sums of four channels, for each patch.
///
/// # Safety
///
/// Each patch has `quads` times 4 values, `weights` has 16 for each quad, and `quads` is not 0.
#[inline(always)]
pub unsafe fn dot<const N: usize>(
    patches: [*const i8; N],
    weights: *const i8,
    quads: usize,
    biases: [i32; 4],
) -> [[i32; N]; 4] {
    let sums = patches.map(|patch| {
        let mut sums = biases;
        // SAFETY: the caller's promise.
        unsafe { pellet_thumb1_dot(patch, weights, patch.add(4 * quads), &mut sums) };
        sums
    });
    core::array::from_fn(|lane| sums.map(|sums| sums[lane]))
}
