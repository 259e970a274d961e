//! The convolution, dense and pooling families in further number formats, with the plain layouts.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::Activation;
use crate::arithmetic::{Arithmetic, Channel, Int8, Limits};
use crate::fixed_point::{Scale, rounding_divide};
use crate::pool::portable::Pooled;
use crate::pool::{MeanParams, MeanRounding};
use crate::support::portable;
use crate::{conv, dense, depthwise, pool};

pellet_runtime::records! {
    /// The constants of an int8 output channel whose weights have a zero point.
    pub struct OffsetChannel {
        /// Its bias allows for both zero points.
        pub channel: Channel,
        pub weight_zero_point: i32,
    }
}

/// The constants of an int16 output channel.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed(4))]
pub struct WideChannel {
    /// As [`Channel::bias`].
    pub bias: i64,
    pub scale: Scale,
    /// 1 to cut the sum to 32 bits and round as int8 does, which goes with an int32 bias.
    pub is_narrow: u32,
}

/// int8 values, and int8 weights with a zero point, as legacy uint8 models have.
pub struct Offset;

impl Arithmetic for Offset {
    type Value = i8;
    type Weight = i8;
    type Channel = OffsetChannel;
    /// Of the products, and of the values.
    type Sum = (i32, i32);

    #[inline(always)]
    fn padding(limits: &Limits) -> Option<i8> {
        Int8::padding(limits)
    }

    #[inline(always)]
    fn multiply_add((products, values): (i32, i32), value: i8, weight: i8) -> (i32, i32) {
        (Int8::multiply_add(products, value, weight), values.wrapping_add(value.into()))
    }

    #[inline(always)]
    fn finish((products, values): (i32, i32), each: OffsetChannel, limits: &Limits) -> i8 {
        let sum = products.wrapping_sub(values.wrapping_mul(each.weight_zero_point));
        Int8::finish(sum, each.channel, limits)
    }
}

/// int16 values and int8 weights, summed in 64 bits.
pub struct Int16;

impl Arithmetic for Int16 {
    type Value = i16;
    type Weight = i8;
    type Channel = WideChannel;
    type Sum = i64;

    #[inline(always)]
    fn padding(limits: &Limits) -> Option<i16> {
        Some(limits.input_zero_point as i16)
    }

    #[inline(always)]
    fn multiply_add(sum: i64, value: i16, weight: i8) -> i64 {
        i16::multiply_add(sum, value.into(), weight.into())
    }

    #[inline(always)]
    fn finish(sum: i64, channel: WideChannel, limits: &Limits) -> i16 {
        limits.quantized(channel.apply(sum)) as i16
    }
}

impl WideChannel {
    /// Adds the bias to a sum, and scales it.
    #[inline(always)]
    pub fn apply(self, sum: i64) -> i32 {
        let sum = sum.wrapping_add(self.bias);
        if self.is_narrow != 0 { self.scale.apply(sum as i32) } else { i16::scale(sum, self.scale) }
    }
}

macro_rules! pooled {
    ($($integer:ty),*) => {$(
        impl Pooled for $integer {
            type Sum = i32;
            const LOWEST: Self = Self::MIN;

            #[inline(always)]
            fn add(sum: i32, value: Self) -> i32 {
                sum.wrapping_add(value.into())
            }

            #[inline(always)]
            fn average(sum: i32, count: u32, limits: &Limits) -> Self {
                limits.quantized(rounding_divide(sum, count)) as Self
            }

            fn mean(sum: i32, params: &MeanParams) -> Self {
                if params.rounding == MeanRounding::Scale as u32 {
                    let Channel { bias, scale } = params.scaling;
                    return params.limits.quantized(scale.apply(sum.wrapping_add(bias))) as Self;
                }
                Self::average(sum, params.height.wrapping_mul(params.width), &params.limits)
            }
        }
    )*};
}

pooled!(u8, i16);

type Filter<'a, M> = conv::Plain<'a, M>;
type ByTap<'a, M> = depthwise::Plain<'a, M>;

portable!(
    CONV_OFFSET_I8,
    SPLITS,
    conv::check::<Filter<Offset>>,
    conv::portable::run::<Filter<Offset>>
);
portable!(
    DEPTHWISE_OFFSET_I8,
    SPLITS,
    depthwise::check::<ByTap<Offset>>,
    depthwise::portable::run::<ByTap<Offset>>
);
portable!(
    DENSE_OFFSET_I8,
    SPLITS,
    dense::check::<Filter<Offset>>,
    dense::portable::run::<Filter<Offset>>
);
portable!(CONV_I16, SPLITS, conv::check::<Filter<Int16>>, conv::portable::run::<Filter<Int16>>);
portable!(
    DEPTHWISE_I16,
    SPLITS,
    depthwise::check::<ByTap<Int16>>,
    depthwise::portable::run::<ByTap<Int16>>
);
portable!(DENSE_I16, SPLITS, dense::check::<Filter<Int16>>, dense::portable::run::<Filter<Int16>>);
portable!(POOL_U8, SPLITS, pool::check_pool::<u8>, pool::portable::pool::<u8>);
portable!(POOL_I16, SPLITS, pool::check_pool::<i16>, pool::portable::pool::<i16>);
portable!(MEAN_U8, , pool::check_mean::<u8>, pool::portable::mean::<u8>);
portable!(MEAN_I16, , pool::check_mean::<i16>, pool::portable::mean::<i16>);
