//! The order in which places are tried.

use std::ffi::OsStr;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use pellet_clvk_bundle::{Kind, Role};

use super::library::bundle_in;
use super::{Attempt, Library, Origin, Report};
use crate::Error;

/// A kind of library, and where it may be.
pub(crate) struct Wanted {
    /// What it is, as in "no NPU driver was found".
    pub what: &'static str,
    /// How to get one.
    pub remedy: &'static str,
    /// The environment variable that names its file or folder.
    pub variable: &'static str,
    /// Folders beside our executable or library. An empty one is that folder itself.
    pub folders: &'static [&'static str],
    /// The kind of bundle whose manifest names it.
    pub bundle: Option<Kind>,
    /// Its file names in a folder that has no such manifest.
    pub names: &'static [&'static str],
    /// What the system may have: bare names for it to look up, and absolute paths.
    pub system: fn() -> Vec<PathBuf>,
}

/// A search for a library. A place that is named is the only one tried.
pub(crate) struct Search {
    wanted: &'static Wanted,
    named: Option<PathBuf>,
    homes: Vec<PathBuf>,
}

impl Search {
    /// `named` is the caller's choice of file or folder, which outranks the variable.
    pub fn new(wanted: &'static Wanted, named: Option<&Path>) -> Self {
        let variable = || env::var_os(wanted.variable).filter(|it| !it.is_empty()).map(Into::into);
        Self { wanted, named: named.map(Path::to_owned).or_else(variable), homes: homes() }
    }

    /// Opens libraries in order until `accept` takes one. It refuses one by giving the reason.
    pub fn first<T>(&self, accept: impl FnMut(Library) -> Result<T, String>) -> Result<T, Error> {
        let (mut found, tried) = self.run(1, accept);
        found.pop().ok_or_else(|| self.failure(tried))
    }

    /// Offers `accept` every library, and gives what it made of those that it took.
    pub fn all<T>(&self, accept: impl FnMut(Library) -> Result<T, String>) -> (Vec<T>, Report) {
        self.run(usize::MAX, accept)
    }

    /// The error for a search that found nothing of use.
    pub fn failure(&self, tried: Report) -> Error {
        Error::NoDriver { what: self.wanted.what, remedy: self.wanted.remedy, tried }
    }

    fn run<T>(
        &self,
        most: usize,
        mut accept: impl FnMut(Library) -> Result<T, String>,
    ) -> (Vec<T>, Report) {
        let (mut found, mut attempts) = (Vec::new(), self.places());
        for (index, Attempt { origin, path, refusal }) in attempts.iter_mut().enumerate() {
            if refusal.is_none() {
                let outcome = Library::open(path, *origin).and_then(&mut accept);
                *refusal = outcome.map(|taken| found.push(taken)).err();
            }
            if found.len() == most {
                attempts.truncate(index + 1);
                break;
            }
        }
        (found, Report { attempts })
    }

    /// Every place, with a refusal for those that are not worth opening.
    fn places(&self) -> Vec<Attempt> {
        if let Some(named) = &self.named {
            let path = path::absolute(named).unwrap_or_else(|_| named.clone());
            return match path.is_dir() {
                true => self.in_folder(Origin::Named, path),
                false => vec![file(Origin::Named, path)],
            };
        }
        let folders = (self.homes.iter())
            .flat_map(|home| self.wanted.folders.iter().map(move |folder| home.join(folder)));
        let local = folders.flat_map(|folder| self.in_folder(Origin::Local, folder));
        local.chain((self.wanted.system)().into_iter().map(in_system)).collect()
    }

    fn in_folder(&self, origin: Origin, folder: PathBuf) -> Vec<Attempt> {
        let refused = |why| vec![Attempt { origin, path: folder.clone(), refusal: Some(why) }];
        if !folder.is_dir() {
            return refused("no such folder".into());
        }
        let paths: Vec<_> = match bundle_in(&folder) {
            Err(reason) => return refused(reason),
            Ok(Some(bundle)) if Some(bundle.kind()) == self.wanted.bundle => {
                bundle.paths(Role::Driver).collect()
            }
            Ok(_) => self.wanted.names.iter().map(|name| folder.join(name)).collect(),
        };
        paths.into_iter().map(|path| file(origin, path)).collect()
    }
}

fn file(origin: Origin, path: PathBuf) -> Attempt {
    Attempt { origin, refusal: (!path.is_file()).then(|| "no such file".into()), path }
}

fn in_system(path: PathBuf) -> Attempt {
    if path.is_absolute() {
        return file(Origin::System, path);
    }
    let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let refusal = depends_on_working_directory(&path, &folders)
        .then(|| "the system would take it from the working directory".into());
    Attempt { origin: Origin::System, path, refusal }
}

/// The dynamic linker takes an empty entry in its path for `.`, and macOS always looks there.
fn depends_on_working_directory(name: &Path, linker_path: &OsStr) -> bool {
    let listed = env::split_paths(linker_path).filter(|_| !linker_path.is_empty());
    let mut folders = listed.chain(cfg!(target_os = "macos").then(PathBuf::new));
    name.components().count() > 1
        || folders.find(|it| it.join(name).exists()).is_some_and(|it| it.is_relative())
}

/// The folders of the library that holds this code, and of the executable.
fn homes() -> Vec<PathBuf> {
    let files = own_file().into_iter().chain(env::current_exe().ok());
    let mut folders: Vec<_> = files.filter_map(|file| Some(file.parent()?.to_owned())).collect();
    folders.dedup();
    folders
}

/// Linux gives this as an absolute path, where `dladdr` may give one that was relative at load.
fn own_file() -> Option<PathBuf> {
    let address = (own_file as *const ()).addr();
    fs::read_to_string("/proc/self/maps").ok()?.lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        range.contains(&address).then_some(line[line.find('/')?..].into())
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    static MATHS: Wanted = Wanted {
        what: "maths library",
        remedy: "install one",
        variable: "PELLET_TEST_MATHS",
        folders: &["maths", ""],
        bundle: None,
        names: &["Cargo.toml"],
        system: || vec!["libabsent.so.1".into(), "libm.so.6".into(), "libc.so.6".into()],
    };

    fn search(named: Option<&str>) -> Search {
        let homes = vec![env!("CARGO_MANIFEST_DIR").into()];
        Search { wanted: &MATHS, named: named.map(Into::into), homes }
    }

    #[test]
    fn local_folders_come_before_the_system_and_each_refusal_has_its_reason() {
        let (found, tried) = search(None).run(1, |library| Ok(library.path));
        assert_eq!(found, [Path::new("libm.so.6")]);
        let lines = tried.to_string().replace(env!("CARGO_MANIFEST_DIR"), "HOME");
        let expected = "
  local   HOME/maths: no such folder
  local   HOME/Cargo.toml: invalid ELF header
  system  libabsent.so.1: not found
  system  libm.so.6: found";
        assert_eq!(lines, expected);
    }

    #[test]
    fn a_named_place_never_falls_back() {
        let error = search(Some("/absent/libm.so.6")).first(Ok).unwrap_err().to_string();
        assert!(error.contains("install one") && error.ends_with("libm.so.6: no such file"));
        assert_eq!(error.lines().count(), 2);
    }

    #[test]
    fn a_refused_library_gives_way_to_the_next() {
        let only_c = |it: Library| it.path.ends_with("libc.so.6").then_some(()).ok_or("no".into());
        let (found, tried) = search(None).all(only_c);
        assert!(found.len() == 1 && tried.to_string().contains("libm.so.6: no\n"));
    }

    #[test]
    fn the_working_directory_is_never_searched() {
        let depends =
            |name: &str, path: &str| depends_on_working_directory(name.as_ref(), path.as_ref());
        assert!(depends("Cargo.toml", "/absent:") && depends("Cargo.toml", "."));
        assert!(depends("./libm.so.6", ""));
        assert!(!depends("Cargo.toml", "") && !depends("libm.so.6", ".:"));
    }

    #[test]
    fn our_own_file_is_found_among_the_mappings() {
        assert_eq!(own_file(), env::current_exe().ok());
    }
}
