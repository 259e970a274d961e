//! TensorFlow Lite Micro's fixed-point rounding, which every integer result must match.

pellet_runtime::records! {
    /// The real number `multiplier * 2^(shift - 31)`.
    pub struct Scale {
        pub multiplier: i32,
        pub shift: i32,
    }
}

impl Scale {
    /// Scales `value`, rounding twice: after the multiplication, and after the shift.
    #[inline(always)]
    pub fn apply(self, value: i32) -> i32 {
        let (left, right) = (self.shift.max(0), self.shift.min(0).wrapping_neg());
        let product = doubling_high_mul(value.wrapping_shl(left as u32), self.multiplier);
        rounding_shift_right(product, right as u32)
    }
}

/// `a * b / 2^31`, with halves rounded up.
#[inline(always)]
pub fn doubling_high_mul(a: i32, b: i32) -> i32 {
    let rounded = (i64::from(a) * i64::from(b) + (1 << 30)) >> 31;
    // Only the square of `i32::MIN` overflows, and it alone gives `i32::MIN` when cut.
    if rounded as i32 == i32::MIN { i32::MAX } else { rounded as i32 }
}

/// `value / 2^shift` for a shift below 32, with halves rounded away from zero.
#[inline(always)]
pub fn rounding_shift_right(value: i32, shift: u32) -> i32 {
    let mask = 1i32.wrapping_shl(shift).wrapping_sub(1);
    let threshold = (mask >> 1) + i32::from(value < 0);
    value.wrapping_shr(shift).wrapping_add(i32::from(value & mask > threshold))
}

/// `sum / count`, with halves rounded away from zero.
#[inline(always)]
pub fn rounding_divide(sum: i32, count: u32) -> i32 {
    let magnitude = (sum.unsigned_abs() + count / 2).checked_div(count).unwrap_or(0) as i32;
    if sum < 0 { magnitude.wrapping_neg() } else { magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaling_rounds_in_two_steps() {
        // The exact value is 11.499, which one rounding would take to 11.
        assert_eq!(Scale { multiplier: 1_583_594_044, shift: -9 }.apply(7984), 12);
    }

    #[test]
    fn halves_round_as_the_reference_does() {
        assert_eq!([1, -1, 3, -3].map(|value| doubling_high_mul(value, 1 << 30)), [1, 0, 2, -1]);
        assert_eq!([1, -1, 3, -3].map(|value| rounding_shift_right(value, 1)), [1, -1, 2, -2]);
        assert_eq!([1, -1, 3, -3].map(|value| rounding_divide(value, 2)), [1, -1, 2, -2]);
        assert_eq!(doubling_high_mul(i32::MIN, i32::MIN), i32::MAX);
    }
}
