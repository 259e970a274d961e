//! The CPU back end: a session that owns its blob, its memory and its threads.

mod crew;
mod pool;

use memmap2::MmapMut;
use pellet_runtime::kernel::Kernel;
use pellet_runtime::{Blob, Descriptor, Pipeline, Program, Session};
use self_cell::{MutBorrow, self_cell};

pub use pool::Pool;

use crate::profile::Profiler;
use crate::runner::Engine;
use crate::{Error, Options, OwnedBlob, Profile, pages};

/// The arena starts on a cache line, so that a planned row splits no more vectors than it must.
const CACHE_LINE: usize = 64;

self_cell! {
    struct OwnedSession {
        owner: (OwnedBlob, MutBorrow<MmapMut>),
        #[covariant]
        dependent: Session,
    }
}

pub(crate) struct Cpu {
    session: OwnedSession,
    pool: Pool,
}

impl Cpu {
    pub fn new(blob: OwnedBlob, options: &Options) -> Result<Self, Error> {
        let kernels = kernels(options)?;
        let pool = Pool::new(&blob.blob(), options.threads)?;
        // A session puts the state first.
        let state_bytes = blob.blob().state_bytes();
        let padding = state_bytes.next_multiple_of(CACHE_LINE) - state_bytes;
        let ram = pages::zeroed(blob.blob().ram_bytes().saturating_add(padding))?;
        let session = OwnedSession::try_new((blob, MutBorrow::new(ram)), |(blob, ram)| {
            Session::new(Program::verify(blob.blob(), kernels)?, &mut ram.borrow_mut()[padding..])
        })?;
        Ok(Self { session, pool })
    }
}

fn kernels(options: &Options) -> Result<&'static [&'static Kernel], Error> {
    match options.device.name() {
        None => Ok(&[]),
        Some("portable") => Ok(&[]),
        Some(_) => Err(Error::UnknownDevice(options.device.to_string())),
    }
}

impl Engine for Cpu {
    fn device_name(&self) -> String {
        match self.pool.threads() {
            1 => "the CPU, 1 thread".into(),
            threads => format!("the CPU, {threads} threads"),
        }
    }

    fn run_profiled(
        &mut self,
        chain: &mut [Descriptor<'_>],
        profile: &mut Profile,
    ) -> Result<(), Error> {
        let mut profiler = Profiler::new(&mut self.pool, profile);
        Ok(self.session.with_dependent_mut(|_, session| session.run_on(chain, &mut profiler))?)
    }
}

impl Pipeline for Cpu {
    type Error = Error;

    fn blob(&self) -> Blob<'_> {
        self.session.borrow_dependent().blob()
    }

    fn input_bytes(&mut self, index: usize) -> Result<&mut [u8], Error> {
        Ok(self.session.with_dependent_mut(|_, session| session.input_bytes(index))?)
    }

    fn output_bytes(&self, index: usize) -> Result<&[u8], Error> {
        Ok(self.session.borrow_dependent().output_bytes(index)?)
    }

    fn run_with(&mut self, chain: &mut [Descriptor<'_>]) -> Result<(), Error> {
        Ok(self.session.with_dependent_mut(|_, session| session.run_on(chain, &mut self.pool))?)
    }

    fn reset(&mut self) -> Result<(), Error> {
        Ok(self.session.with_dependent_mut(|_, session| session.reset())?)
    }
}
