//! Element types.

use core::fmt;

/// The type of a tensor's elements. The discriminant is its code in a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(u8)]
#[non_exhaustive]
pub enum DType {
    /// `f32`.
    F32 = 1,
    /// `i8`.
    I8 = 2,
    /// `u8`.
    U8 = 3,
    /// `i16`.
    I16 = 4,
    /// `i32`.
    I32 = 5,
    /// `i64`.
    I64 = 6,
    /// One byte, 0 or 1.
    Bool = 7,
    /// IEEE 754's 16-bit float.
    F16 = 8,
    /// The upper half of an `f32`.
    Bf16 = 9,
}

impl DType {
    /// The type that a blob means by `code`.
    #[doc(hidden)]
    pub const fn from_code(code: u8) -> Option<Self> {
        Some(match code {
            1 => Self::F32,
            2 => Self::I8,
            3 => Self::U8,
            4 => Self::I16,
            5 => Self::I32,
            6 => Self::I64,
            7 => Self::Bool,
            8 => Self::F16,
            9 => Self::Bf16,
            _ => return None,
        })
    }

    /// Bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::I16 | Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    /// Whether elements are floating-point numbers.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::Bf16)
    }

    /// NumPy's name for the type.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::I8 => "int8",
            Self::U8 => "uint8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::Bool => "bool",
            Self::F16 => "float16",
            Self::Bf16 => "bfloat16",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type that a port can be read or written as. Ports of other types are used as bytes.
pub trait Element: Copy + sealed::Plain + 'static {
    /// The port type that this stands for.
    const DTYPE: DType;
}

/// Only this crate implements [`Element`], so that it can change what that asks for.
mod sealed {
    use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

    pub trait Plain: FromBytes + IntoBytes + Immutable + KnownLayout {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl sealed::Plain for $rust {})*
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements!(f32 => F32, i8 => I8, u8 => U8, i16 => I16, i32 => I32, i64 => I64);
