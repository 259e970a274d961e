//! Worker threads that join the calling thread in a job.
//!
//! One word, the gate, holds the number of free seats and the number of workers inside. The caller
//! offers seats, does the job itself, withdraws the seats that are left, and waits only for workers
//! that took one. A worker takes a seat just as it claims its first part, so one that is asleep or
//! has no core is never waited for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, mem, process, ptr};

use memmap2::MmapMut;
use pellet_runtime::kernel::Fault;

use crate::{Error, pages};

/// Works until nothing is left to start, in the scratch memory given.
type Job<'a> = &'a (dyn Fn(&mut [u8]) -> Result<(), Fault> + Sync);

pub(super) const MOST_WORKERS: usize = SEATS as usize;

// The fields of the gate.
const SEATS: u32 = 0xff;
const ONE_INSIDE: u32 = 1 << 8;
const INSIDE: u32 = 0xff << 8;
const FAILED: u32 = 1 << 16;
const DISMISSED: u32 = 1 << 17;

/// How long a waiting thread keeps its core before it offers it to others.
const SPIN: Duration = Duration::from_micros(20);
/// How long a worker waits for the next job before it sleeps.
const LINGER: Duration = Duration::from_micros(300);

/// Keeps a value off the cache lines of its neighbours.
#[derive(Default)]
#[repr(align(128))]
struct OwnLine<T>(T);

#[derive(Default)]
#[repr(align(128))]
struct Shared {
    gate: AtomicU32,
    /// Points to a [`Job`] while the gate has a seat or a worker inside.
    job: AtomicPtr<()>,
    fault: Mutex<Option<Fault>>,
}

struct Worker {
    thread: JoinHandle<()>,
    is_asleep: Arc<OwnLine<AtomicBool>>,
}

pub(super) struct Crew {
    shared: Arc<Shared>,
    workers: Vec<Worker>,
    scratch: MmapMut,
    process_id: u32,
}

impl Crew {
    /// Starts at most [`MOST_WORKERS`] threads, and does not wait for them.
    pub fn start(workers: usize, scratch_bytes: usize) -> Result<Self, Error> {
        let mut crew = Self {
            shared: Arc::default(),
            workers: Vec::new(),
            scratch: pages::zeroed(scratch_bytes)?,
            process_id: process::id(),
        };
        for _ in 0..workers.min(MOST_WORKERS) {
            let is_asleep = Arc::<OwnLine<AtomicBool>>::default();
            let (shared, flag) = (Arc::clone(&crew.shared), Arc::clone(&is_asleep));
            let mut scratch = pages::zeroed(scratch_bytes)?;
            let thread = thread::Builder::new()
                .name("pellet".into())
                .spawn(move || shared.serve(&flag.0, &mut scratch))
                .map_err(Error::NoThread)?;
            crew.workers.push(Worker { thread, is_asleep });
        }
        Ok(crew)
    }

    pub fn workers(&self) -> usize {
        self.workers.len()
    }

    /// Runs `job` on this thread, and on up to `helpers` workers that come while it lasts.
    pub fn run(&mut self, helpers: usize, job: Job<'_>) -> Result<(), Fault> {
        let (shared, seats) = (&*self.shared, helpers.min(self.workers.len()));
        shared.job.store(ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        shared.gate.store(seats as u32, SeqCst);
        for worker in &self.workers[..seats] {
            if worker.is_asleep.0.load(SeqCst) && worker.is_asleep.0.swap(false, Relaxed) {
                worker.thread.thread().unpark();
            }
        }
        let outcome = attempt(job, &mut self.scratch);
        if shared.gate.fetch_and(!SEATS, Acquire) & INSIDE != 0 {
            spin_until(Duration::MAX, || shared.gate.load(Acquire) & INSIDE == 0);
        }
        if shared.gate.load(Relaxed) & FAILED != 0 {
            let fault = shared.fault.lock().unwrap_or_else(PoisonError::into_inner).take();
            return outcome.and(fault.map_or(Ok(()), Err));
        }
        outcome
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        // A forked child has the handles, but not the threads.
        if process::id() != self.process_id {
            return mem::forget(mem::take(&mut self.workers));
        }
        self.shared.gate.store(DISMISSED, SeqCst);
        self.workers.iter().for_each(|worker| worker.thread.thread().unpark());
        for worker in self.workers.drain(..) {
            // `attempt` catches panics, so a worker only ever returns.
            let _ = worker.thread.join();
        }
    }
}

impl Shared {
    /// A worker's whole life.
    fn serve(&self, is_asleep: &AtomicBool, scratch: &mut [u8]) {
        let is_called = || self.gate.load(SeqCst) & (SEATS | DISMISSED) != 0;
        while self.gate.load(Relaxed) & DISMISSED == 0 {
            if spin_until(LINGER, is_called) {
                self.help(scratch);
                continue;
            }
            // Either the caller sees this flag, or this thread sees the caller's seats.
            is_asleep.store(true, SeqCst);
            if !is_called() {
                thread::park();
            }
            is_asleep.store(false, Relaxed);
        }
    }

    fn help(&self, scratch: &mut [u8]) {
        let enter = |gate| (gate & SEATS != 0).then(|| gate - 1 + ONE_INSIDE);
        if self.gate.fetch_update(Acquire, Relaxed, enter).is_err() {
            return;
        }
        // SAFETY: `Crew::run` stored the pointer before it offered the seat, and keeps the job
        // alive until no worker is inside.
        let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
        if let Err(fault) = attempt(job, scratch) {
            *self.fault.lock().unwrap_or_else(PoisonError::into_inner) = Some(fault);
            self.gate.fetch_or(FAILED, Relaxed);
        }
        // Nothing is left to start, so the seats go too.
        let _ = self.gate.fetch_update(Release, Relaxed, |gate| Some((gate & !SEATS) - ONE_INSIDE));
    }
}

/// Unwinding would free a job that others still use, or leave the caller waiting for ever.
fn attempt(job: Job<'_>, scratch: &mut [u8]) -> Result<(), Fault> {
    catch_unwind(AssertUnwindSafe(|| job(scratch))).unwrap_or(Err(Fault::Mismatch))
}

/// Whether `condition` came true within `limit`.
fn spin_until(limit: Duration, condition: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..128 {
            if condition() {
                return true;
            }
            hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited >= limit => return false,
            waited if waited >= SPIN => thread::yield_now(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    fn wait_for_sleep(crew: &Crew) {
        let all_sleep = || crew.workers.iter().all(|worker| worker.is_asleep.0.load(SeqCst));
        assert!(spin_until(Duration::from_secs(60), all_sleep), "a worker spins while idle");
    }

    #[test]
    fn every_part_is_done_once_before_a_run_returns() {
        let mut crew = Crew::start(3, 16).unwrap();
        for round in 0..20_000 {
            let (parts, next, done) = (round % 9, AtomicUsize::new(0), AtomicUsize::new(0));
            let job = |_: &mut [u8]| {
                while next.fetch_add(1, Relaxed) < parts {
                    (0..round % 64).for_each(|_| hint::spin_loop());
                    done.fetch_add(1, Relaxed);
                }
                Ok(())
            };
            crew.run(round % 5, &job).unwrap();
            assert_eq!(done.into_inner(), parts);
        }
    }

    #[test]
    fn idle_workers_sleep_and_a_job_wakes_them() {
        let mut crew = Crew::start(2, 0).unwrap();
        for _ in 0..3 {
            wait_for_sleep(&crew);
            let all_three = Barrier::new(3);
            let meet = |_: &mut [u8]| {
                all_three.wait();
                Ok(())
            };
            crew.run(2, &meet).unwrap();
        }
    }

    #[test]
    fn a_worker_that_never_comes_is_not_waited_for() {
        let mut crew = Crew::start(1, 0).unwrap();
        wait_for_sleep(&crew);
        // The caller now takes the worker to be awake, and so leaves it asleep.
        crew.workers[0].is_asleep.0.store(false, SeqCst);
        assert_eq!(crew.run(1, &|_| Ok(())), Ok(()));
    }

    #[test]
    fn a_worker_s_fault_fails_that_run_alone() {
        let mut crew = Crew::start(1, 0).unwrap();
        let (caller, both) = (thread::current().id(), Barrier::new(2));
        let fail_on_worker = |_: &mut [u8]| {
            both.wait();
            if thread::current().id() == caller { Ok(()) } else { Err(Fault::IndexOutOfRange) }
        };
        assert_eq!(crew.run(1, &fail_on_worker), Err(Fault::IndexOutOfRange));
        assert_eq!(crew.run(1, &|_| Ok(())), Ok(()));
    }
}
