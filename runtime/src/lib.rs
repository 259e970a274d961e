//! Verifies and runs compiled Pellet blobs, with no allocator.
#![no_std]
