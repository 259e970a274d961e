//! What `pellet firmware` chooses for one build.

use pellet_agent::mlperf::Benchmark;
use pellet_kernels_cpu::pick::Wanted;
use pellet_update::signature::PublicKey;

/// The value of the file that `PELLET_SETTINGS` names. It is a constant, so that what it leaves
/// out is never linked.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Settings {
    pub board: &'static str,
    pub target: &'static str,
    pub durable: bool,
    pub kernels: Wanted<'static>,
    pub key: Option<PublicKey>,
    /// All zero if there is no key.
    pub key_bytes: [u8; 32],
    pub mlperf: Option<Benchmark>,
}

impl Settings {
    pub const DEFAULT: Self = Self {
        board: "",
        target: "portable",
        durable: true,
        kernels: Wanted::All,
        key: None,
        key_bytes: [0; 32],
        mlperf: None,
    };

    pub const fn kernel_ids<const N: usize>(&self) -> [u16; N] {
        let (kernels, mut ids, mut index) = (self.kernels.table::<N>(), [0; N], 0);
        while index < N {
            ids[index] = kernels[index].id().0;
            index += 1;
        }
        ids
    }
}

/// A name, padded with zeros.
#[doc(hidden)]
#[repr(transparent)]
pub struct Text([u8; 32]);

impl Text {
    pub const fn new(text: &str) -> Self {
        let mut bytes = [0; 32];
        bytes.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
        Self(bytes)
    }
}
