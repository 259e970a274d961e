//! The devices that a blob can be tuned for.

use std::fmt;
use std::str::FromStr;

macro_rules! targets {
    ($($(#[$attribute:meta])* $variant:ident = $name:literal,)*) => {
        /// The device that a blob is tuned for. Any CPU runs the blob of any CPU target, with the
        /// same integer results.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Target {
            $($(#[$attribute])* $variant,)*
        }

        impl Target {
            /// Every target.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name on the command line.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

targets! {
    /// The CPU that is compiling.
    #[default]
    Host = "host",
    /// Any CPU, with no tuning.
    Portable = "portable",
    /// x86-64. The instruction set is chosen when the blob is loaded.
    X86_64 = "x86-64",
    /// 64-bit Arm, such as the Raspberry Pi 3 and 4.
    Aarch64 = "aarch64",
    /// 64-bit Arm with dot products, such as the Raspberry Pi 5.
    Aarch64Dotprod = "aarch64-dotprod",
    /// 32-bit Arm with NEON.
    Armv7 = "armv7",
    /// Cortex-M0 and M0+.
    CortexM0 = "cortex-m0",
    /// Cortex-M cores with the DSP instructions: M4, M7 and M33.
    CortexM4 = "cortex-m4",
    /// Cortex-M cores with Helium: M55 and M85.
    CortexM55 = "cortex-m55",
    /// RV32IM.
    Riscv32 = "riscv32",
    /// A GPU, through OpenCL.
    OpenCl = "opencl",
    /// The Intel NPU in Meteor Lake and Arrow Lake.
    Npu3720 = "npu-3720",
    /// The Intel NPU in Lunar Lake.
    Npu4000 = "npu-4000",
    /// The Intel NPU in Panther Lake.
    Npu5010 = "npu-5010",
}

impl Target {
    /// The target itself, or what [`Target::Host`] stands for on this machine.
    pub(crate) fn resolved(self) -> Self {
        if self != Self::Host {
            return self;
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("dotprod") {
            return Self::Aarch64Dotprod;
        }
        match std::env::consts::ARCH {
            "x86_64" => Self::X86_64,
            "aarch64" => Self::Aarch64,
            "arm" => Self::Armv7,
            _ => Self::Portable,
        }
    }

    pub(crate) fn is_microcontroller(self) -> bool {
        matches!(self, Self::CortexM0 | Self::CortexM4 | Self::CortexM55 | Self::Riscv32)
    }

    /// Whether all of a stage's rows are computed at once, in any order. No tensor can then be a ring,
    /// and no stage can work in place.
    pub(crate) fn is_parallel(self) -> bool {
        self == Self::OpenCl
    }

    /// What buffers and packed weights start at a multiple of: a word, or a cache line.
    pub(crate) fn alignment(self) -> usize {
        if self.is_microcontroller() { 4 } else { 64 }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|target| target.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|target| target.name()).collect();
            format!("there is no target '{name}'; use one of {}", names.join(", "))
        })
    }
}
