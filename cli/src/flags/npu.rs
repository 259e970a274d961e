//! What only the NPU targets take.

use std::path::PathBuf;

use pellet_compiler::NpuOptions;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Compiling for an NPU")]
pub struct NpuFlags {
    /// Intel's compiler library or its folder, in place of a search for one
    #[arg(long, value_name = "PATH")]
    npu_compiler: Option<PathBuf>,

    /// Keep the IR in the blob, so that a driver that refuses the blob can compile it again
    #[arg(long)]
    npu_keep_ir: bool,

    /// Keep the weights as the model has them, and transform them on the NPU at load
    #[arg(long)]
    npu_separate_weights: bool,

    /// Ports whose rows may be bound with a stride and not be copied
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    npu_strides: Vec<String>,

    /// Have the NPU time each layer, for --profile
    #[arg(long)]
    npu_profile: bool,
}

impl NpuFlags {
    pub fn options(&self) -> NpuOptions {
        let mut options = NpuOptions::default();
        options.compiler = self.npu_compiler.clone();
        options.keep_ir = self.npu_keep_ir;
        options.separate_weights = self.npu_separate_weights;
        options.strided = self.npu_strides.clone();
        options.profile = self.npu_profile;
        options
    }
}
