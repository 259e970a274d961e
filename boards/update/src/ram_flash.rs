//! Slots for a board that has no flash.

use embedded_storage::nor_flash::{
    self, ErrorType, NorFlash, NorFlashErrorKind, NorFlashErrorKind::OutOfBounds, ReadNorFlash,
};

use crate::MappedFlash;

/// RAM that acts as flash. What it holds is lost with the power.
#[derive(Debug)]
pub struct RamFlash<'a>(pub &'a mut [u8]);

impl ErrorType for RamFlash<'_> {
    type Error = NorFlashErrorKind;
}

impl ReadNorFlash for RamFlash<'_> {
    const READ_SIZE: usize = 1;

    fn read(&mut self, offset: u32, bytes: &mut [u8]) -> Result<(), Self::Error> {
        let from = self.0.get(offset as usize..).and_then(|rest| rest.get(..bytes.len()));
        bytes.copy_from_slice(from.ok_or(OutOfBounds)?);
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.0.len()
    }
}

impl NorFlash for RamFlash<'_> {
    const WRITE_SIZE: usize = 1;
    const ERASE_SIZE: usize = 4096;

    fn erase(&mut self, from: u32, to: u32) -> Result<(), Self::Error> {
        nor_flash::check_erase(self, from, to)?;
        self.0.get_mut(from as usize..to as usize).ok_or(OutOfBounds)?.fill(0xff);
        Ok(())
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) -> Result<(), Self::Error> {
        let to = self.0.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..bytes.len()));
        to.ok_or(OutOfBounds)?.copy_from_slice(bytes);
        Ok(())
    }
}

impl MappedFlash for RamFlash<'_> {
    fn mapped(&self) -> &[u8] {
        self.0
    }
}
