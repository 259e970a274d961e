//! Why a bundle could not be staged or read.

use std::io;
use std::path::{Path, PathBuf};

/// Why a bundle could not be staged or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },

    #[error("{} is not a whole Linux library or program ({reason}); give a built one", path.display())]
    NotElf { path: PathBuf, reason: String },

    #[error("{} exports neither OpenCL nor Level Zero; give the driver's own library", .0.display())]
    NotADriver(PathBuf),

    #[error("{} is for {found}, and the driver is for {wanted}; give a build for {wanted}", path.display())]
    WrongArchitecture { path: PathBuf, found: String, wanted: String },

    #[error(
        "{} needs {name}, and no build for {architecture} is in {}; name its folder with --search, or \
         the board's root with --sysroot",
        needed_by.display(), list(tried)
    )]
    MissingLibrary { name: String, needed_by: PathBuf, architecture: String, tried: Vec<PathBuf> },

    #[error("two files would both be `{0}` in the bundle; rename or drop one")]
    SameName(String),

    #[error("{} holds files that are not a bundle's; move them, or stage into another folder", .0.display())]
    Occupied(PathBuf),

    #[error("{} is not a bundle's manifest ({reason}); stage it again with `pellet bundle stage`", path.display())]
    BadManifest { path: PathBuf, reason: String },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

fn list(folders: &[PathBuf]) -> String {
    folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
}
