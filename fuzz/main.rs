//! One libFuzzer program for every target. `cargo xtask fuzz` builds and runs it.
//!
//! `PELLET_FUZZ_TARGET` names the target. With `PELLET_FUZZ_SEEDS`, the program only fills that
//! folder with seeds, from the files that its standard input lists.
#![no_main]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io, process};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use pellet_harness::{Rng, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("PELLET_FUZZ_TARGET").unwrap_or_default();
    Target::named(&name).expect("PELLET_FUZZ_TARGET names a target")
});

fuzz_target!(init: start(), |input: &[u8]| {
    (TARGET.run)(input);
});

fuzz_mutator!(|buffer: &mut [u8], len: usize, most: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    if len == 0 || rng.u8(..3) == 0 {
        return fuzzer_mutate(buffer, len, most);
    }
    let mut input = buffer[..len].to_vec();
    (TARGET.mutate)(&mut input, &mut rng);
    input.truncate(most);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});

fn start() {
    if let Some(folder) = env::var_os("PELLET_FUZZ_SEEDS") {
        write_seeds(folder.as_ref()).expect("the seeds are written");
        process::exit(0);
    }
}

fn write_seeds(folder: &Path) -> io::Result<()> {
    let sources = io::stdin().lines().map(|line| line.map(PathBuf::from));
    let seeds = (TARGET.seeds)(&sources.collect::<io::Result<Vec<_>>>()?);
    let mut numbered = seeds.iter().enumerate();
    numbered.try_for_each(|(index, seed)| fs::write(folder.join(index.to_string()), seed))
}
