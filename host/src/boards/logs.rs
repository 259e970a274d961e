//! Turning a board's defmt messages back into text.

use std::fs;
use std::path::Path;

use defmt_decoder::Table;
use object::Object;

use super::{Board, BoardInfo, Error, Firmware, Result, firmware};

/// The table of one firmware's messages.
pub struct LogDecoder(Table);

impl LogDecoder {
    /// Takes the table from `elf`, or else from the firmware with the board's build ID that this
    /// machine has built, flashed or installed.
    pub fn find(info: &BoardInfo, elf: Option<&Path>) -> Result<Self> {
        if info.build_id.is_empty() {
            return Err(Error::Invalid(format!("{} logs to its own standard error", info.board)));
        }
        if let Some(path) = elf {
            return Self::new(info, &fs::read(path).map_err(Error::file(path))?).ok_or_else(|| {
                Error::Invalid(format!("{} is not the build that the board runs", path.display()))
            });
        }
        let board = Board::built_in().into_iter().find(|board| board.name == info.board);
        let places = [
            Some(firmware::remembered(&info.build_id)),
            board.as_ref().and_then(Firmware::prebuilt),
        ];
        let found =
            places.into_iter().flatten().find_map(|it| Self::new(info, &fs::read(it).ok()?));
        found.ok_or_else(|| {
            Error::Invalid(
                "the board's firmware was not built here; give its ELF file with --firmware".into(),
            )
        })
    }

    /// Takes the table from an ELF file's bytes, if it is the build that the board runs.
    pub fn new(info: &BoardInfo, elf: &[u8]) -> Option<Self> {
        let build_id = object::File::parse(elf).ok()?.build_id().ok()??;
        (build_id == info.build_id).then(|| Table::parse(elf).ok()?.map(Self))?
    }

    /// A line for each message in what [`Client::take_logs`](super::Client::take_logs) gave.
    pub fn decode(&self, logs: &[Vec<u8>]) -> Vec<String> {
        let mut lines = Vec::new();
        for messages in logs {
            let mut decoder = self.0.new_stream_decoder();
            decoder.received(messages);
            while let Ok(frame) = decoder.decode() {
                lines.push(frame.display(false).to_string());
            }
        }
        lines
    }
}
