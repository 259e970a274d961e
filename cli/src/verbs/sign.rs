//! `pellet sign`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use pellet_host::boards::{Image, SecretKey};

use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The blob to sign
    #[arg(required_unless_present = "new_key", requires = "key")]
    blob: Option<PathBuf>,

    /// The secret key
    #[arg(long, value_name = "KEY", requires = "blob")]
    key: Option<PathBuf>,

    /// The file to write [default: the blob itself]
    #[arg(short, long, value_name = "BLOB", requires = "blob")]
    output: Option<PathBuf>,

    /// Write a new secret key to KEY, and its public key to KEY.pub
    #[arg(long, value_name = "KEY", conflicts_with = "blob")]
    new_key: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    args.new_key.iter().try_for_each(|path| new_key(path))?;
    let Some((blob, key)) = args.blob.as_ref().zip(args.key.as_ref()) else { return Ok(()) };
    let signed = SecretKey::read(key)?.sign(&Image::read(blob)?)?;
    let output = args.output.as_ref().unwrap_or(blob);
    report::save(output, signed.bytes())?;
    let version = signed.blob().metadata().find(|(key, _)| *key == "version");
    let version = version.map_or("0, as it was compiled without --meta version=N", |(_, it)| it);
    report::note(format_args!("{}: signed as version {version}", output.display()));
    Ok(())
}

fn new_key(path: &Path) -> Result<()> {
    let public = path.with_added_extension("pub");
    for path in [path, &public] {
        ensure!(!path.exists(), "{} exists, and a key is never replaced", path.display());
    }
    let key = SecretKey::generate();
    key.save(path)?;
    report::save(&public, key.public_key().to_pem().as_bytes())?;
    let (secret, public) = (path.display(), public.display());
    report::note(format_args!("keep {secret} secret, and give {public} to `pellet firmware`"));
    Ok(())
}
