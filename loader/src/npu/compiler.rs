//! Chooses between Intel's compiler library and the compiler in a driver.

use std::collections::HashSet;
use std::ffi::CString;
use std::path::Path;

use super::driver::Device;
use super::graph::DriverCompiler;
use super::memory::Context;
use super::vcl::{LIBRARY, Vcl};
use super::{Error, Platform, Source};
use crate::drivers::{Attempt, Origin, Report, Search};

const CONFIG: &str = "--config";

/// A compiler for one platform.
pub struct Compiler {
    kind: Kind,
    platform: &'static Platform,
}

enum Kind {
    Library(Vcl),
    Driver(DriverCompiler),
}

impl Compiler {
    /// The library that is `named`, or else the first that a search finds, or else a driver's own.
    pub fn find(named: Option<&Path>, platform: &'static Platform) -> Result<Self, crate::Error> {
        let search = Search::new(&LIBRARY, named);
        let kind = match search.first(|library| Vcl::start(&library, platform)) {
            Ok(vcl) => Kind::Library(vcl),
            Err(crate::Error::NoDriver { mut tried, .. }) if !is_named(&tried) => {
                Kind::Driver(in_driver(&mut tried)?.ok_or_else(|| search.failure(tried))?)
            }
            Err(error) => return Err(error),
        };
        Ok(Self { kind, platform })
    }

    /// Its version and place, for people.
    pub fn name(&self) -> String {
        match &self.kind {
            Kind::Library(vcl) => vcl.name(),
            Kind::Driver(driver) => driver.name(),
        }
    }

    /// Whether it is known not to take this option.
    pub fn lacks_option(&self, option: &str) -> bool {
        let Kind::Library(vcl) = &self.kind else { return false };
        vcl.options().is_some_and(|names| names.split(' ').all(|name| name != option))
    }

    /// The names of the layers that it can compile, if it can be asked.
    pub fn supported_layers(&self, source: &Source<'_>) -> Result<Option<HashSet<String>>, Error> {
        let options = &source.flags[source.flags.find(CONFIG).unwrap_or(source.flags.len())..];
        let flags = flags_for(options, Some(self.platform));
        let answer = match &self.kind {
            Kind::Library(vcl) => vcl.query(source, &flags)?,
            Kind::Driver(driver) => driver.query(source, &flags)?,
        };
        let names = |answer: &str| answer.split(['<', '>']).map(String::from).collect();
        Ok(answer.as_deref().map(names))
    }

    /// The graph, with its weights in it.
    pub fn compile(&self, source: &Source<'_>) -> Result<Vec<u8>, Error> {
        let flags = flags_for(source.flags, Some(self.platform));
        match &self.kind {
            Kind::Library(vcl) => vcl.compile(source, &flags),
            Kind::Driver(driver) => driver.compile(source, &flags),
        }
    }

    /// Init graphs, and last the graph that takes their outputs as its weights.
    pub fn compile_apart(&self, source: &Source<'_>) -> Result<Vec<Vec<u8>>, Error> {
        let flags = flags_for(source.flags, Some(self.platform));
        let outcome = match &self.kind {
            Kind::Library(vcl) => vcl.compile_apart(source, &flags),
            Kind::Driver(_) => None,
        };
        outcome.unwrap_or_else(|| {
            let remedy = "use a newer library, or drop --npu-separate-weights";
            Err(Error::NoFeature(format!("{} cannot keep weights apart; {remedy}", self.name())))
        })
    }
}

fn is_named(tried: &Report) -> bool {
    tried.attempts.iter().any(|attempt| attempt.origin == Origin::Named)
}

/// Adds to `tried` why there is none.
fn in_driver(tried: &mut Report) -> Result<Option<DriverCompiler>, crate::Error> {
    match Device::find(None, None) {
        Ok(device) if device.compiler.is_some() => {
            return Ok(DriverCompiler::of(&Context::new(device)?));
        }
        Ok(Device { library: path, origin, .. }) => {
            let refusal = Some("the driver has no compiler of its own".into());
            tried.attempts.push(Attempt { origin, path, refusal });
        }
        Err(crate::Error::NoDriver { tried: drivers, .. }) => {
            tried.attempts.extend(drivers.attempts)
        }
        Err(error) => return Err(error),
    }
    Ok(None)
}

/// With no platform, a driver compiles for its own device.
pub(super) fn flags_for(flags: &str, platform: Option<&Platform>) -> CString {
    let flags = match (platform, flags.contains(CONFIG)) {
        (None, _) => flags.to_owned(),
        (Some(platform), true) => format!("{flags} {}", platform.option()),
        (Some(platform), false) => format!("{flags} {CONFIG} {}", platform.option()),
    };
    CString::new(flags.trim().replace('\0', "")).unwrap_or_default()
}
