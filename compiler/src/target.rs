//! The devices that a blob can be tuned for. All that the compiler knows of one is its [`Config`].

use std::fmt;
use std::str::FromStr;

use crate::pack::extended::VectorLayout;
use crate::pack::{Family, Packer, blocked, mcu, projection};
use crate::tuned;

/// What a target's kernels and memory ask of the compiler.
#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub device: Device,
    /// What buffers and packed weights start at a multiple of: a word, or a cache line.
    pub alignment: usize,
    /// The fewest bytes that a kernel can store. Tensors that shared such a unit would race.
    pub store_bytes: usize,
    /// The channels in a kernel's vector. Removing fewer from a layer would save nothing.
    pub channel_multiple: usize,
    /// Whether a stage computes its rows in order, so that a tensor can be a ring and a stage can
    /// work in place. A GPU computes them all at once.
    pub rows_in_order: bool,
    /// Whether a recurrent layer does all its work a step at a time, to save RAM and to keep to a
    /// step's budget.
    pub runs_layers_stepwise: bool,
    /// The layout for a recurrent layer's int8 products that give int16, if it has a kernel for them.
    pub projection: Option<Packer>,
    /// The weight layouts that it has tuned kernels for. The first to take a layer packs it.
    pub packers: &'static [Packer],
    /// The [lists](tuned) of kernels that it has tuned code for, if it is one kind of CPU.
    pub tuned: &'static [&'static str],
    /// How many tuned multiply-adds take as long as a portable one, roughly.
    pub portable_slowdown: f64,
    /// The im2col patches that its int16 convolution can use at once.
    pub int16_patches: usize,
    /// Whether `ARITHMETIC_I8` is faster than `ADD_I8` at subtracting, and at repeating an element.
    pub has_fast_arithmetic: bool,
    /// The float layers whose f16, int8 and int4 weights stay that narrow in the blob.
    pub keeps_narrow: &'static [Family],
    pub float_fusion: FloatFusion,
    /// Whether splits, joins and pads of channels wait for a reader that needs them copied.
    pub addresses_channels: bool,
    /// The floats in a vector, if it has tuned kernels for the layouts that pay only at some shapes.
    pub float_lanes: Option<usize>,
    /// Whether it has a tuned kernel for an int8 addition that is one linear formula.
    pub has_linear_add: bool,
    /// Whether its int8 layers are fast enough to repay splitting weights that do not fit int8.
    pub splits_wide_weights: bool,
    /// Whether it has kernels for Fourier transforms and sound features in f32.
    pub has_float_signals: bool,
    /// Whether it has those for integers, which no general operators can stand in for.
    pub has_integer_signals: bool,
    /// An application core's int8 layout. Its kernels also take weights with a zero point, apply
    /// tables, give f32 results and multiply two activations.
    pub vector_layout: Option<VectorLayout>,
}

impl Config {
    /// Whether flash is short enough that no pass should turn a convolution's f16 weights into f32.
    pub fn keeps_f16(&self) -> bool {
        self.keeps_narrow.contains(&Family::Conv)
    }
}

/// The joined f32 operators that a target has tuned kernels for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatFusion {
    None,
    /// Chains of sums, products and the usual activations.
    BasicChains,
    /// Any chain, epilogues, normalisation and attention.
    All,
}

/// What runs a target's blobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Device {
    Cpu,
    OpenCl,
    IntelNpu,
    EthosU,
}

const PORTABLE: Config = Config {
    device: Device::Cpu,
    alignment: 64,
    store_bytes: 1,
    channel_multiple: 8,
    rows_in_order: true,
    runs_layers_stepwise: false,
    projection: None,
    packers: &[],
    tuned: &[],
    portable_slowdown: 8.0,
    int16_patches: 0,
    has_fast_arithmetic: false,
    keeps_narrow: &[],
    float_fusion: FloatFusion::None,
    addresses_channels: false,
    float_lanes: None,
    has_linear_add: false,
    splits_wide_weights: false,
    has_float_signals: true,
    has_integer_signals: true,
    vector_layout: None,
};
const TUNED: Config = Config { splits_wide_weights: true, ..PORTABLE };
const APPLICATION_CORE: Config = Config {
    tuned: &[tuned::EVERYWHERE, tuned::ARMV7, tuned::APPLICATION_CORE],
    portable_slowdown: 24.0,
    float_fusion: FloatFusion::All,
    addresses_channels: true,
    float_lanes: Some(8),
    has_linear_add: true,
    ..TUNED
};
const MICROCONTROLLER: Config = Config {
    tuned: &[tuned::EVERYWHERE, tuned::MICROCONTROLLER],
    alignment: 4,
    channel_multiple: 4,
    int16_patches: 1,
    has_fast_arithmetic: true,
    runs_layers_stepwise: true,
    projection: Some(projection::scalar),
    keeps_narrow: &[Family::Conv, Family::Depthwise, Family::Dense],
    ..TUNED
};
const INTEL_NPU: Config = Config {
    device: Device::IntelNpu,
    has_float_signals: false,
    has_integer_signals: false,
    ..TUNED
};
/// What the NPU leaves is packed for the Cortex-M55, its usual host.
const ETHOS_U: Config = Config {
    device: Device::EthosU,
    tuned: &[],
    alignment: pellet_npu_ethos_u::stream::ALIGNMENT,
    packers: &[mcu::helium],
    projection: Some(projection::helium),
    ..MICROCONTROLLER
};

macro_rules! targets {
    ($($(#[$attribute:meta])* $variant:ident = $name:literal => $config:expr,)*) => {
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

            pub(crate) fn config(self) -> Config {
                match self {
                    $(Self::$variant => $config,)*
                }
            }
        }
    };
}

targets! {
    /// The CPU that is compiling.
    #[default]
    Host = "host" => Self::Host.resolved().config(),
    /// Any CPU, with no tuning.
    Portable = "portable" => PORTABLE,
    /// x86-64. The instruction set is chosen when the blob is loaded.
    X86_64 = "x86-64" => Config {
        packers: &[blocked::floats, blocked::unsigned_quads],
        vector_layout: Some(VectorLayout::UnsignedQuads),
        float_lanes: Some(16),
        ..APPLICATION_CORE
    },
    /// 64-bit Arm, such as the Raspberry Pi 3 and 4.
    Aarch64 = "aarch64" => Config {
        packers: &[blocked::floats, blocked::pairs, blocked::quads],
        vector_layout: Some(VectorLayout::Pairs),
        ..APPLICATION_CORE
    },
    /// 64-bit Arm with dot products, such as the Raspberry Pi 5.
    Aarch64Dotprod = "aarch64-dotprod" => Config {
        packers: &[blocked::floats, blocked::quads],
        vector_layout: Some(VectorLayout::Quads),
        ..APPLICATION_CORE
    },
    /// 32-bit Arm with NEON.
    Armv7 = "armv7" => Config {
        tuned: &[tuned::EVERYWHERE, tuned::ARMV7],
        packers: &[blocked::floats, blocked::pairs],
        vector_layout: Some(VectorLayout::Pairs),
        ..TUNED
    },
    /// Cortex-M0 and M0+.
    CortexM0 = "cortex-m0" => Config { packers: &[mcu::scalar::<1>], ..MICROCONTROLLER },
    /// Cortex-M4, with the DSP instructions.
    CortexM4 = "cortex-m4" => Config {
        tuned: &[tuned::EVERYWHERE, tuned::MICROCONTROLLER, tuned::DSP],
        packers: &[mcu::dsp_pairs, mcu::scalar::<1>],
        int16_patches: 2,
        float_fusion: FloatFusion::BasicChains,
        projection: Some(projection::dsp),
        ..MICROCONTROLLER
    },
    /// Cortex-M cores with Helium: M55 and M85.
    CortexM55 = "cortex-m55" => Config {
        tuned: &[tuned::EVERYWHERE, tuned::MICROCONTROLLER, tuned::DSP, tuned::HELIUM],
        packers: &[mcu::helium],
        float_fusion: FloatFusion::BasicChains,
        projection: Some(projection::helium),
        ..MICROCONTROLLER
    },
    /// RV32IM.
    Riscv32 = "riscv32" => Config { packers: &[mcu::scalar::<3>], ..MICROCONTROLLER },
    /// A GPU, through OpenCL.
    OpenCl = "opencl" => Config {
        device: Device::OpenCl,
        store_bytes: 4,
        rows_in_order: false,
        has_float_signals: false,
        packers: &[blocked::floats, blocked::quads],
        ..TUNED
    },
    /// The Intel NPU in Meteor Lake and Arrow Lake.
    Npu3720 = "npu-3720" => INTEL_NPU,
    /// The Intel NPU in Lunar Lake.
    Npu4000 = "npu-4000" => INTEL_NPU,
    /// The Intel NPU in Panther Lake.
    Npu5010 = "npu-5010" => INTEL_NPU,
    /// Arm's Ethos-U55 with 32 MACs.
    EthosU55x32 = "ethos-u55-32" => ETHOS_U,
    /// Arm's Ethos-U55 with 64 MACs.
    EthosU55x64 = "ethos-u55-64" => ETHOS_U,
    /// Arm's Ethos-U55 with 128 MACs.
    EthosU55x128 = "ethos-u55-128" => ETHOS_U,
    /// Arm's Ethos-U55 with 256 MACs.
    EthosU55x256 = "ethos-u55-256" => ETHOS_U,
    /// Arm's Ethos-U65 with 256 MACs.
    EthosU65x256 = "ethos-u65-256" => ETHOS_U,
    /// Arm's Ethos-U65 with 512 MACs.
    EthosU65x512 = "ethos-u65-512" => ETHOS_U,
    /// Cortex-M7. It runs the Cortex-M4's kernels.
    CortexM7 = "cortex-m7" => Self::CortexM4.config(),
    /// Cortex-M33 with the DSP instructions. It runs the Cortex-M4's kernels.
    CortexM33 = "cortex-m33" => Self::CortexM4.config(),
}

impl Target {
    /// The target whose kernels this one's blobs are tuned for, which is mostly itself.
    #[doc(hidden)]
    pub fn tuned_as(self) -> Self {
        if matches!(self, Self::CortexM7 | Self::CortexM33) { Self::CortexM4 } else { self }
    }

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
