//! `pellet bundle`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pellet_clvk_bundle::{Bundle, Recipe};

use crate::report::{self, print};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy a built OpenCL or Level Zero driver, and all that it needs, into one folder
    Stage(Stage),
    /// List a bundle's files
    Show {
        /// The bundle's folder
        folder: PathBuf,
        /// Print its manifest
        #[arg(long)]
        json: bool,
    },
    /// Name each file that is missing, changed or for the wrong processor
    Check {
        /// The bundle's folder
        folder: PathBuf,
        /// The processor that it must suit, such as aarch64 [default: the one it was staged for]
        #[arg(long)]
        arch: Option<String>,
    },
}

#[derive(clap::Args)]
struct Stage {
    /// The driver's library, for any Linux architecture
    driver: PathBuf,

    /// The folder to write [default: opencl or level-zero, which Pellet looks for beside itself]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,

    /// A library that the driver opens as it runs, such as its compiler
    #[arg(long = "library", value_name = "FILE")]
    libraries: Vec<PathBuf>,

    /// A program that the driver runs, such as clspv
    #[arg(long = "tool", value_name = "FILE")]
    tools: Vec<PathBuf>,

    /// A file or folder to copy as it is, such as a licence
    #[arg(long, value_name = "PATH")]
    data: Vec<PathBuf>,

    /// A folder in which to look first for the libraries that these need
    #[arg(long, value_name = "FOLDER")]
    search: Vec<PathBuf>,

    /// The root of the board's file system, in which to look last
    #[arg(long, value_name = "FOLDER", default_value = "/")]
    sysroot: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    match &args.action {
        Action::Stage(args) => stage(args),
        Action::Show { folder, json: true } => print(Bundle::open(folder)?.to_json()),
        Action::Show { folder, json: false } => show(&Bundle::open(folder)?),
        Action::Check { folder, arch } => check(folder, arch.as_deref()),
    }
}

fn stage(args: &Stage) -> Result<()> {
    let mut recipe = Recipe::new(&args.driver);
    recipe.libraries.clone_from(&args.libraries);
    recipe.tools.clone_from(&args.tools);
    recipe.data.clone_from(&args.data);
    recipe.search.clone_from(&args.search);
    recipe.sysroot.clone_from(&args.sysroot);
    let contents = recipe.gather()?;
    let bundle =
        contents.write(args.output.as_deref().unwrap_or(contents.kind().name().as_ref()))?;
    report::note(summary(&bundle));
    Ok(())
}

fn show(bundle: &Bundle) -> Result<()> {
    print(summary(bundle))?;
    for file in bundle.files() {
        let (role, hash) = (file.role.name(), &file.sha256);
        print(format_args!("  {role:<12} {:>10}  {hash:.16}  {}", file.bytes, file.path))?;
    }
    print(format_args!("left to the system: {}", bundle.system_libraries().join(", ")))
}

fn check(folder: &Path, architecture: Option<&str>) -> Result<()> {
    let bundle = Bundle::open(folder)?;
    let problems: String =
        bundle.check(architecture).iter().map(|it| format!("\n  {it}")).collect();
    ensure!(problems.is_empty(), "stage or copy {} again:{problems}", folder.display());
    print(format_args!("{}, all as staged", summary(&bundle)))
}

fn summary(bundle: &Bundle) -> String {
    let bytes = bundle.files().iter().map(|file| file.bytes).fold(0, u64::saturating_add);
    let (folder, kind, count) =
        (bundle.folder().display(), bundle.kind().name(), bundle.files().len());
    format!("{folder}: {kind} for {}, {bytes} bytes in {count} files", bundle.architecture())
}
