//! Resets the NPU, starts it on a stream, and sees it finish.

#[cfg(all(test, feature = "simulator"))]
mod tests;

use pellet_runtime::Progress;

use crate::registers::{self as register, access, cmd, status};
use crate::stream::{ALIGNMENT, REGIONS, Stream, is_writable};
use crate::{Error, Hardware, Identity, Memory};

/// How often to look for the end of a reset, which takes a few cycles.
const RESET_POLLS: u32 = 100_000;

/// How a board's NPU is to be set up. The defaults suit a U55 with its arena in SRAM on AXI port 0,
/// and the blob in flash on port 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Whether the NPU's accesses are secure. Code that is not secure must clear this.
    pub is_secure: bool,
    /// Whether they are privileged.
    pub is_privileged: bool,
    /// How long one stage may take. The default is 10 seconds.
    pub time_limit_us: u32,
    /// `QCONFIG`: which of `axi_limits` the stream is read with. 0 and 1 are on port 0, and 2 and 3 on
    /// port 1.
    pub stream_path: u8,
    /// `REGIONCFG`: the same for the weights, the scratch and the fast scratch. Inputs and outputs
    /// take the scratch's.
    pub region_paths: [u8; 3],
    /// `AXI_LIMIT0` to `AXI_LIMIT3`. The default allows 32 reads and 16 writes at once.
    pub axi_limits: [u32; 4],
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            is_secure: true,
            is_privileged: true,
            time_limit_us: 10_000_000,
            stream_path: 2,
            region_paths: [3, 0, 1],
            axi_limits: [31 << 16 | 15 << 24; 4],
        }
    }
}

/// One NPU. Between runs it lets the NPU's clock and power be gated.
#[derive(Debug)]
pub struct Driver<H: Hardware> {
    hardware: H,
    settings: Settings,
    identity: Identity,
    run: Option<Run>,
}

/// A stream that the NPU has been started on.
#[derive(Clone, Copy, Debug)]
struct Run {
    started_us: u32,
    stream_bytes: u32,
    /// The regions after the constants.
    written: [Memory; REGIONS - 1],
}

// SAFETY: the pointers are only handed to the hardware's cache hooks.
unsafe impl Send for Run {}

impl<H: Hardware> Driver<H> {
    /// Checks that the device is a U55 or a U65, and that it resets as `settings` ask.
    #[inline(never)]
    #[cold]
    pub fn new(mut hardware: H, settings: Settings) -> Result<Self, Error> {
        let (config, id) = (hardware.read(register::CONFIG), hardware.read(register::ID));
        let identity = Identity { config, id };
        if !identity.is_supported() || id == 0 {
            return Err(Error::UnknownNpu(identity));
        }
        let mut driver = Self { hardware, settings, identity, run: None };
        driver.reset()?;
        Ok(driver)
    }

    /// Which NPU it drives.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// The hardware that it was given.
    pub fn hardware(&self) -> &H {
        &self.hardware
    }

    /// Stops whatever the NPU is doing, and leaves it idle.
    #[inline(never)]
    pub fn reset(&mut self) -> Result<(), Error> {
        let outcome = self.soft_reset();
        self.release();
        outcome
    }

    /// Checks a stream against regions of these sizes, and runs it to its end.
    #[doc(hidden)]
    pub fn run<const N: usize>(
        &mut self,
        stream: &Stream<'_>,
        constants: &[u8],
        others: [&mut [u8]; N],
    ) -> Result<(), Error> {
        let mut regions = [read_only(&[]); REGIONS];
        regions[0] = read_only(constants);
        for ((index, region), bytes) in regions.iter_mut().enumerate().skip(1).zip(others) {
            *region = Memory {
                start: bytes.as_mut_ptr(),
                len: bytes.len(),
                is_written: is_writable(index),
            };
        }
        let sizes = regions.map(|region| region.len.try_into().unwrap_or(u32::MAX));
        stream.check(sizes).map_err(|cause| Error::Stream { stage: 0, cause })?;
        // SAFETY: the stream is checked, and `finish` ends the run while its memory is borrowed.
        unsafe { self.start(stream, regions) }?;
        self.finish(true).map(drop)
    }

    /// Starts the NPU, from a reset so that nothing of an earlier stream is left in its registers.
    ///
    /// # Safety
    ///
    /// The stream has been checked against these regions. They and it stay valid, and nothing else
    /// uses the written ones, while [`is_running`](Self::is_running).
    pub(crate) unsafe fn start(
        &mut self,
        stream: &Stream<'_>,
        regions: [Memory; REGIONS],
    ) -> Result<(), Error> {
        self.admit(stream.npu)?;
        let commands = read_only(stream.commands.as_flattened());
        if let Err(error) = self.prepare(commands, regions) {
            self.release();
            return Err(error);
        }
        let (started_us, stream_bytes) = (self.hardware.microseconds(), commands.len as u32);
        let [_, written @ ..] = regions;
        self.run = Some(Run { started_us, stream_bytes, written });
        // SAFETY: the caller's promise.
        unsafe { self.hardware.write(register::CMD, cmd::START) };
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn admit(&self, compiled_for: Identity) -> Result<(), Error> {
        let found = self.identity;
        if found.runs(compiled_for) { Ok(()) } else { Err(Error::WrongNpu { compiled_for, found }) }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// Waits for the run to end, or else looks at it once.
    pub(crate) fn finish(&mut self, waits: bool) -> Result<Progress, Error> {
        loop {
            match self.poll()? {
                Progress::Pending if waits => self.hardware.wait(),
                progress => return Ok(progress),
            }
        }
    }

    /// Looks once at the run. After an error the NPU has been reset.
    pub(crate) fn poll(&mut self) -> Result<Progress, Error> {
        let Some(Run { started_us, stream_bytes: len, .. }) = self.run else {
            return Ok(Progress::Done);
        };
        // The clock is read first, so that a run that ended while this code was preempted counts.
        let limit_us = self.settings.time_limit_us;
        let is_late = self.hardware.microseconds().wrapping_sub(started_us) > limit_us;
        let status = self.hardware.read(register::STATUS);
        // An interrupt handler may have cleared the interrupt's bit already.
        let has_stopped = status & status::RUNNING == 0
            && status & (status::IRQ_RAISED | status::END_REACHED) != 0;
        let has_fault = status & status::FAULTS != 0;
        if !(has_stopped || has_fault || is_late) {
            return Ok(Progress::Pending);
        }
        self.set(register::CMD, cmd::CLEAR_IRQ);
        if has_stopped && !has_fault && status & status::END_REACHED != 0 {
            self.release();
            return Ok(Progress::Done);
        }
        let read = self.hardware.read(register::QREAD);
        self.reset()?;
        Err(match has_stopped || has_fault {
            true => Error::Fault { status, read, len },
            false => Error::Timeout { limit_us, status, read, len },
        })
    }

    fn prepare(&mut self, commands: Memory, regions: [Memory; REGIONS]) -> Result<(), Error> {
        self.soft_reset()?;
        let Settings { stream_path, region_paths, axi_limits, .. } = self.settings;
        let mut paths = region_paths.iter().rfold(0, |all, &path| all << 2 | u32::from(path & 3));
        for (index, region) in regions.iter().enumerate().skip(region_paths.len()) {
            if region.len > 0 {
                paths |= u32::from(region_paths[1] & 3) << (2 * index);
            }
        }
        self.set(register::QCONFIG, (stream_path & 3).into());
        self.set(register::REGIONCFG, paths);
        for (index, limit) in axi_limits.into_iter().enumerate() {
            self.set(register::AXI_LIMIT + 4 * index, limit);
        }
        // Neither the clock nor the power may be gated during a run.
        self.set(register::CMD, 0);
        self.share(register::QBASE, commands)?;
        self.set(register::QSIZE, commands.len as u32);
        let mut used = regions.into_iter().enumerate().filter(|(_, region)| region.len > 0);
        used.try_for_each(|(index, region)| self.share(register::BASEP + 8 * index, region))
    }

    /// Points a pair of registers at some memory.
    #[inline(never)]
    fn share(&mut self, register: usize, memory: Memory) -> Result<(), Error> {
        let (address, bits) = (self.hardware.bus_address(memory), self.identity.address_bits());
        if !address.is_multiple_of(ALIGNMENT as u64)
            || address.saturating_add(memory.len as u64) > 1 << bits
        {
            return Err(Error::BadAddress { address, bits });
        }
        self.hardware.clean_cache(memory);
        self.set(register, address as u32);
        if bits > 32 {
            self.set(register + 4, (address >> 32) as u32);
        }
        Ok(())
    }

    #[inline(never)]
    fn soft_reset(&mut self) -> Result<(), Error> {
        let asked = if self.settings.is_privileged { access::PRIVILEGED } else { 0 }
            | if self.settings.is_secure { 0 } else { access::NON_SECURE };
        self.set(register::RESET, asked);
        let mut status = || self.hardware.read(register::STATUS);
        if (0..RESET_POLLS).all(|_| status() & status::RESETTING != 0) {
            return Err(Error::ResetHung { status: status() });
        }
        let granted =
            self.hardware.read(register::PROT) & (access::PRIVILEGED | access::NON_SECURE);
        if granted == asked { Ok(()) } else { Err(Error::AccessDenied { asked, granted }) }
    }

    /// Gives the memory back to the CPU, and lets the NPU sleep.
    #[inline(never)]
    fn release(&mut self) {
        if let Some(Run { written, .. }) = &self.run {
            // Only `io-regions` brings one that is just read. Other builds save the test's bytes.
            let is_written = |region: &Memory| region.is_written || !cfg!(feature = "io-regions");
            for region in written.iter().filter(|region| region.len > 0 && is_written(region)) {
                self.hardware.invalidate_cache(*region);
            }
        }
        self.run = None;
        self.set(register::CMD, cmd::ALLOW_CLOCK_GATING | cmd::ALLOW_POWER_GATING);
    }

    /// Any write but the one that starts the NPU.
    fn set(&mut self, register: usize, value: u32) {
        // SAFETY: no caller sets `cmd::START`.
        unsafe { self.hardware.write(register, value) }
    }
}

pub(crate) fn read_only(bytes: &[u8]) -> Memory {
    Memory { start: bytes.as_ptr(), len: bytes.len(), is_written: false }
}
