//! The kernel IDs that blobs store. An ID never changes its meaning, and is never reused.
//!
//! A name spells the operation, the type and, unless it is the plain one, the weight layout.

use pellet_runtime::format::KernelId;

macro_rules! ids {
    ($($constant:ident = $value:literal,)*) => {
        $(
            #[doc = concat!("ID ", $value, ".")]
            pub const $constant: KernelId = KernelId($value);
        )*

        /// Invokes `$each!(NAME)` for every ID, for the C library to export a symbol for each.
        #[macro_export]
        #[doc(hidden)]
        macro_rules! for_each_id {
            ($each:ident) => {
                $($each!($constant);)*
            };
        }

        /// The name of a kernel that this release knows.
        pub fn name(id: KernelId) -> Option<&'static str> {
            match id.0 {
                $($value => Some(stringify!($constant)),)*
                _ => None,
            }
        }
    };
}

ids! {
    // Any target.
    COPY = 1,
    CONV_I8 = 2,
    CONV_F32 = 3,
    DEPTHWISE_I8 = 4,
    DEPTHWISE_F32 = 5,
    DENSE_I8 = 6,
    DENSE_F32 = 7,
    POOL_I8 = 8,
    POOL_F32 = 9,
    MEAN_I8 = 10,
    MEAN_F32 = 11,
    SOFTMAX_I8 = 12,
    SOFTMAX_F32 = 13,
    ADD_I8 = 14,
    BINARY_F32 = 15,
    BINARY_I32 = 16,
    BINARY_I64 = 17,

    // Further quantised arithmetic, from 100.

    // Layouts for x86-64, from 200.

    // Layouts for microcontrollers, from 300.

    // Layouts for NEON, from 400.
}
