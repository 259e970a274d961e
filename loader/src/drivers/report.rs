//! Every place that a search tried.

use std::fmt;
use std::path::PathBuf;

/// Why a place was tried. Places are tried in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Origin {
    /// The caller named it, or an environment variable did.
    Named,
    /// It is beside our executable or library.
    Local,
    /// The system offers it.
    System,
}

impl Origin {
    /// One word for it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Named => "named",
            Self::Local => "local",
            Self::System => "system",
        }
    }
}

/// One place that was tried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Why it was tried.
    pub origin: Origin,
    /// A file or folder, or a bare name that the system looked up.
    pub path: PathBuf,
    /// Why it was passed over, if it was.
    pub refusal: Option<String>,
}

/// The places that a search tried, in order. It displays as an indented line for each.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The places.
    pub attempts: Vec<Attempt>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.attempts.iter().try_for_each(|Attempt { origin, path, refusal }| {
            let outcome = refusal.as_deref().unwrap_or("found");
            write!(f, "\n  {:<6}  {}: {outcome}", origin.name(), path.display())
        })
    }
}
