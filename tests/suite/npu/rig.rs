//! Puts the test driver under the real Level Zero loader, with its validation layer.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

use pellet_harness::graphs::Graph;
use pellet_loader::{Options, OwnedBlob, Runner};
use pellet_tests::{Run, TempDir, pellet, root, scratch};
use xtask::paths;
use xtask::setup::conda;

const LOG: &str = "TEST_NPU_LOG";

pub static DRIVER: LazyLock<PathBuf> =
    LazyLock::new(|| build("npu_driver", "libze_intel_npu.so.1", &[]));
pub static COMPILER: LazyLock<PathBuf> = LazyLock::new(|| build("npu_compiler", "libvcl.so", &[]));
pub static MINIMAL_COMPILER: LazyLock<PathBuf> =
    LazyLock::new(|| build("npu_compiler", "libvcl_minimal.so", &["-DMINIMAL"]));

fn build(source: &str, name: &str, flags: &[&str]) -> PathBuf {
    let folder = root().join("tests/drivers");
    let sources = ["c", "h"].into_iter().flat_map(|it| paths::files(&folder, it).unwrap());
    let library =
        paths::target().join("test-drivers").join(paths::digest(sources).unwrap()).join(name);
    let _lock = paths::lock(&library.with_extension("lock")).unwrap();
    if !library.exists() {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wall", "-Werror", "-Wno-unused-value"]).args(flags);
        cc.arg(folder.join(source).with_extension("c")).arg("-o").arg(&library).succeeds();
    }
    library
}

/// A folder to work in, and the variables that the stand-ins read.
pub struct Rig {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Rig {
    /// `settings` are the variables of `tests/drivers/npu.h`, less their `TEST_NPU_`.
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let mut rig = Self { folder: scratch(), variables: Vec::new() };
        let loader = conda::install(conda::LEVEL_ZERO).unwrap().join("lib");
        // The loader opens its validation layer by name.
        let places = [
            ("LD_LIBRARY_PATH", loader.clone()),
            ("PELLET_LEVEL_ZERO", loader),
            ("ZE_ENABLE_ALT_DRIVERS", DRIVER.clone()),
            ("PELLET_CACHE", rig.path("cache")),
            (LOG, rig.path("calls.txt")),
        ];
        let checks = ["VALIDATION_LAYER", "PARAMETER_VALIDATION", "HANDLE_LIFETIME"];
        rig.variables.extend(places.map(|(name, path)| (name.into(), path.display().to_string())));
        rig.variables.extend(checks.map(|name| (format!("ZE_ENABLE_{name}"), "1".into())));
        rig.variables.extend(
            settings.iter().map(|(name, value)| (format!("TEST_NPU_{name}"), value.to_string())),
        );
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn save(&self, name: &str, graph: &Graph) -> PathBuf {
        fs::write(self.path(name), graph.to_bytes()).unwrap();
        self.path(name)
    }

    /// `pellet` with these space-separated words, in the folder.
    pub fn pellet(&self, words: &str) -> Command {
        let (verb, rest) = words.split_once(' ').unwrap_or((words, ""));
        let mut command = pellet(verb);
        command.args(rest.split_whitespace());
        self.prepare(command)
    }

    pub fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder).envs(self.variables.iter().cloned());
        command.env_remove("PELLET_NPU_COMPILER");
        command
    }

    /// The calls since this was last asked, of those that start with `start`.
    pub fn calls(&self, start: &str) -> Vec<String> {
        take_calls(&self.path("calls.txt"), start)
    }
}

fn take_calls(log: &Path, start: &str) -> Vec<String> {
    let calls = fs::read_to_string(log).unwrap_or_default();
    fs::write(log, "").unwrap();
    calls.lines().filter(|call| call.starts_with(start)).map(String::from).collect()
}

/// Runs `test` once for each list of settings, each time in a process of its own, since drivers read
/// the environment. It is given the index of the list.
pub fn with_drivers(settings: &[&[(&str, &str)]], test: impl FnOnce(usize)) {
    const INDEX: &str = "TEST_NPU_INDEX";
    if let Ok(index) = env::var(INDEX) {
        return test(index.parse().unwrap());
    }
    for (index, settings) in settings.iter().enumerate() {
        let rig = Rig::new(settings);
        let mut again = rig.prepare(Command::new(env::current_exe().unwrap()));
        again.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
        let said = again.env(INDEX, index.to_string()).succeeds().stdout;
        assert!(said.contains("1 passed"), "{said}");
    }
}

pub fn with_driver(settings: &[(&str, &str)], test: impl FnOnce()) {
    with_drivers(&[settings], |_| test());
}

/// As [`Rig::calls`], inside [`with_drivers`].
pub fn calls(start: &str) -> Vec<String> {
    take_calls(env::var(LOG).unwrap().as_ref(), start)
}

/// Wraps a graph, with a batch on each port, and loads it.
pub fn load(graph: &Graph, batch: usize) -> Result<Runner, pellet_loader::Error> {
    let mut options = pellet_compiler::Options::default();
    let mut shape: Vec<_> = graph.inputs[0].shape.iter().map(|&len| len as usize).collect();
    shape[0] *= batch;
    options.shapes.insert(graph.inputs[0].name.clone(), shape);
    let blob = pellet_compiler::compile_bytes(&graph.to_bytes(), &options).unwrap();
    Runner::new(OwnedBlob::from_bytes(&blob)?, &Options::default())
}
