//! The defmt logger: keeps whole messages until the agent sends them with its next reply.

use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

pub const CAPACITY: usize = 128;

static BYTES: [AtomicU8; CAPACITY] = [const { AtomicU8::new(0) }; CAPACITY];
/// The end of the last whole message.
static WHOLE: AtomicUsize = AtomicUsize::new(0);
/// The end of the message being written, which is dropped if it passes the capacity.
static END: AtomicUsize = AtomicUsize::new(0);

#[defmt::global_logger]
struct Logger;

// SAFETY: the state is atomic, so logging from an interrupt could garble a message but no memory.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        END.store(WHOLE.load(Relaxed), Relaxed);
    }

    unsafe fn write(bytes: &[u8]) {
        let end = END.load(Relaxed);
        for (place, &byte) in BYTES.iter().skip(end).zip(bytes) {
            place.store(byte, Relaxed);
        }
        END.store(end + bytes.len(), Relaxed);
    }

    unsafe fn release() {
        if END.load(Relaxed) <= CAPACITY {
            WHOLE.store(END.load(Relaxed), Relaxed);
        }
    }

    unsafe fn flush() {}
}

/// Moves the waiting messages into `buffer`.
pub fn take(buffer: &mut [u8; CAPACITY]) -> &[u8] {
    let length = WHOLE.load(Relaxed);
    WHOLE.store(0, Relaxed);
    buffer.iter_mut().zip(&BYTES).take(length).for_each(|(byte, kept)| *byte = kept.load(Relaxed));
    buffer.get(..length).unwrap_or_default()
}
