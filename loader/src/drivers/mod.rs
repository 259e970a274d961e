//! Finds and opens drivers, and says what it found. `docs/drivers.md` gives the order.

mod library;
mod report;
mod search;
mod survey;

use std::env;
use std::path::PathBuf;

pub(crate) use library::Library;
pub use report::{Attempt, Origin, Report};
pub(crate) use search::{Search, Wanted};
pub use survey::{DeviceInfo, Survey, survey};

/// Where a back end may keep what it can make again: `name` under `$PELLET_CACHE`, or else under the
/// user's cache folder. It may not exist yet.
pub(crate) fn cache_folder(name: &str) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let users = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Some(variable("PELLET_CACHE").or_else(|| Some(users()?.join("pellet")))?.join(name))
}
