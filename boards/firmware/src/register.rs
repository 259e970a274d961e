//! Device registers, for boards that need too few to be worth a HAL.

use core::ptr::with_exposed_provenance_mut;

/// A memory-mapped register.
#[derive(Clone, Copy)]
pub struct Register<T = u32>(*mut T);

impl<T: Copy> Register<T> {
    /// The `N` registers at these offsets from `base`.
    ///
    /// # Safety
    ///
    /// Each is a register of this width, and no value written to it can corrupt memory in use.
    pub const unsafe fn block<const N: usize>(base: usize, offsets: [usize; N]) -> [Self; N] {
        let (mut registers, mut index) = ([Self(core::ptr::null_mut()); N], 0);
        while index < N {
            registers[index] = Self(with_exposed_provenance_mut(base + offsets[index]));
            index += 1;
        }
        registers
    }

    /// Reads it.
    pub fn read(self) -> T {
        // SAFETY: promised to `block`.
        unsafe { self.0.read_volatile() }
    }

    /// Writes it.
    pub fn write(self, value: T) {
        // SAFETY: promised to `block`.
        unsafe { self.0.write_volatile(value) }
    }
}

impl<T: Copy + Into<u32>> Register<T> {
    /// Whether bit number `bit` is 1.
    pub fn is_set(self, bit: u32) -> bool {
        self.read().into() >> bit & 1 != 0
    }
}
