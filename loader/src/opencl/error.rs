//! What an OpenCL driver can refuse.

use pellet_runtime::PortId;

/// Why a blob could not be loaded or run on an OpenCL device.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are named for the facts that they hold")]
pub enum Error {
    /// A function of the driver failed.
    #[error("OpenCL's {function} failed with {code}: {}", meaning(*code))]
    Call { function: &'static str, code: i32 },
    /// The driver's compiler refused a program.
    #[error("{device} could not build the program {program}; update its driver. Its log:\n{log}")]
    Build { device: String, program: String, log: String },
    /// The driver has no compiler, and no compiled form of a program would do.
    #[error(
        "{device} has no compiler for the program {program}, and {cause}; compile the model again \
         with this release and --clspv, or use a driver that has a compiler"
    )]
    NoCompiler { device: String, program: String, cause: String },
    /// The blob's memory is more than one buffer can hold.
    #[error(
        "the blob needs a buffer of {needed} bytes, and the limit is {limit}; use a smaller model"
    )]
    TooLarge { needed: usize, limit: usize },
    /// The caller's queue may run commands in any order.
    #[error("the OpenCL queue is out of order; give one that runs its commands in order")]
    UnorderedQueue,
    /// A bound device buffer was made in another context.
    #[error("the buffer for {0} belongs to another OpenCL context; make it in the pipeline's own")]
    ForeignBuffer(PortId),
}

fn meaning(code: i32) -> &'static str {
    match code {
        -2 => "the device is not available; check that it is connected and not in exclusive use",
        -4 | -61 => {
            "the device has too little memory; close other programs, or use a smaller model"
        }
        -5 | -14 | -36 => "the device was lost or ran out of resources; load the blob again",
        -6 => "the host has too little memory; close other programs",
        _ => "the driver refused the call; update it, or choose another with --driver",
    }
}
