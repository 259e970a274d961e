//! Intel's compiler library, VCL.

use std::ffi::{CString, c_void};
use std::path::PathBuf;
use std::ptr::{self, NonNull};

use super::abi::{
    self, Handle, VclAllocator, VclCompilerDesc, VclDeviceDesc, VclModel, VclProperties,
};
use super::api::{created, functions, listed};
use super::error::Failure;
use super::native::text;
use super::{Error, Platform, Source};
use crate::drivers::{Library, Wanted};

/// The major version whose signatures are below, and the minor that they were taken from.
const API: [u16; 2] = [7, 5];
const ANY_REVISION: u16 = u16::MAX;

/// Newest first. From API 7.10 the second is there too, but exports none of this.
const NAMES: &[&str] = match cfg!(windows) {
    true => &[
        "openvino_intel_npu_compiler_loader.dll",
        "openvino_intel_npu_compiler.dll",
        "npu_driver_compiler.dll",
    ],
    false => &[
        "libopenvino_intel_npu_compiler_loader.so",
        "libopenvino_intel_npu_compiler.so",
        "libnpu_driver_compiler.so",
    ],
};

pub static LIBRARY: Wanted = Wanted {
    what: "NPU compiler",
    remedy: "name Intel's library with --npu-compiler, or stop at the IR with --emit ir",
    variable: "PELLET_NPU_COMPILER",
    folders: &["level-zero", ""],
    bundle: None,
    names: NAMES,
    system: || NAMES.iter().map(PathBuf::from).collect(),
};

const REQUIRED: bool = true;
const OPTIONAL: bool = false;

functions!(Functions by bool {
    version = "vclGetVersion" REQUIRED => (api: *mut [u16; 2], profiling: *mut [u16; 2]);
    create = "vclCompilerCreate" REQUIRED => (
        desc: *mut VclCompilerDesc, device: *mut VclDeviceDesc, compiler: *mut Handle, log: *mut Handle
    );
    destroy = "vclCompilerDestroy" REQUIRED => (compiler: Handle);
    properties = "vclCompilerGetProperties" REQUIRED => (compiler: Handle, out: *mut VclProperties);
    log = "vclLogHandleGetString" REQUIRED => (log: Handle, len: *mut usize, text: *mut u8);
    compile = "vclExecutableCreate" REQUIRED => (compiler: Handle, model: VclModel, out: *mut Handle);
    blob = "vclExecutableGetSerializableBlob" REQUIRED
        => (executable: Handle, bytes: *mut u8, len: *mut u64);
    destroy_executable = "vclExecutableDestroy" REQUIRED => (executable: Handle);
    compile_apart = "vclAllocatedExecutableCreateWSOneShot" OPTIONAL
        => (compiler: Handle, model: VclModel, allocator: *mut VclAllocator);
    create_query = "vclQueryNetworkCreate" OPTIONAL
        => (compiler: Handle, model: VclModel, query: *mut Handle);
    query = "vclQueryNetwork" OPTIONAL => (query: Handle, text: *mut u8, len: *mut u64);
    destroy_query = "vclQueryNetworkDestroy" OPTIONAL => (query: Handle);
    options = "vclGetCompilerSupportedOptions" OPTIONAL
        => (compiler: Handle, text: *mut u8, len: *mut u64);
});

/// A compiler for one platform.
pub struct Vcl {
    functions: Functions,
    handle: Handle,
    log: Handle,
    version: [u16; 2],
    path: PathBuf,
}

impl Vcl {
    /// Starts the compiler in `library`, or says why it will not do.
    pub fn start(library: &Library, platform: &Platform) -> Result<Self, String> {
        let functions = resolve(library)?;
        let said = |failure: Failure| failure.to_string();
        let (mut api, mut profiling) = ([0; 2], [0; 2]);
        // SAFETY: this function is the same in every version.
        unsafe { functions.version(&mut api, &mut profiling) }.map_err(said)?;
        if api[0] != API[0] {
            let [major, minor] = api;
            return Err(format!("it has VCL API {major}.{minor}, and Pellet speaks {}.x", API[0]));
        }
        let mut desc = VclCompilerDesc { api: api.min(API), log_level: abi::VCL_LOG_ERRORS };
        let mut device = VclDeviceDesc {
            size: size_of::<VclDeviceDesc>() as u64,
            pci_id: platform.pci_ids[0],
            revision: ANY_REVISION,
            tiles: platform.tiles,
        };
        let (mut log, mut properties) = (ptr::null_mut(), VclProperties::default());
        // SAFETY: the version has just been checked, and each pointer is to a local of its type.
        let handle =
            created(|out| unsafe { functions.create(&mut desc, &mut device, out, &mut log) });
        let (handle, path) = (handle.map_err(said)?, library.path.clone());
        let mut vcl = Self { functions, handle, log, version: [0; 2], path };
        // SAFETY: the compiler is live.
        unsafe { vcl.functions.properties(handle, &mut properties) }.map_err(said)?;
        vcl.version = properties.version;
        Ok(vcl)
    }

    pub fn name(&self) -> String {
        let [major, minor] = self.version;
        format!("the NPU compiler {major}.{minor} in {}", self.path.display())
    }

    pub fn compile(&self, source: &Source<'_>, flags: &CString) -> Result<Vec<u8>, Error> {
        let functions = &self.functions;
        // SAFETY: the compiler is live, and `listed` sizes the buffer as it was told to.
        self.with_model(source, flags, |model| unsafe {
            let executable = created(|out| functions.compile(self.handle, model, out))?;
            let blob = listed(0, |len, bytes| functions.blob(executable, bytes, len));
            functions.destroy_executable(executable).and(blob)
        })
    }

    /// The init graphs and the main one, or `None` if the library cannot keep weights apart.
    pub fn compile_apart(
        &self,
        source: &Source<'_>,
        flags: &CString,
    ) -> Option<Result<Vec<Vec<u8>>, Error>> {
        self.functions.compile_apart?;
        let allocator = VclAllocator { allocate: Some(allocate), deallocate: Some(deallocate) };
        let mut blobs = Blobs { allocator, made: Vec::new() };
        // SAFETY: the compiler is live, and the allocator is the start of a `Blobs`.
        let outcome = self.with_model(source, flags, |model| unsafe {
            self.functions.compile_apart(self.handle, model, (&raw mut blobs).cast())
        });
        Some(outcome.map(|()| blobs.made))
    }

    /// The compiler's answer, or `None` if it cannot be asked.
    pub fn query(&self, source: &Source<'_>, flags: &CString) -> Result<Option<String>, Error> {
        let functions = &self.functions;
        if functions.create_query.is_none() {
            return Ok(None);
        }
        // SAFETY: the compiler is live, and `listed` sizes the buffer as it was told to.
        self.with_model(source, flags, |model| unsafe {
            let query = created(|out| functions.create_query(self.handle, model, out))?;
            let answer = listed(0, |len, bytes| functions.query(query, bytes, len));
            functions.destroy_query(query).and(answer).map(|answer| Some(text(&answer)))
        })
    }

    /// The options that it takes, separated by spaces, if it can say.
    pub fn options(&self) -> Option<String> {
        // SAFETY: the compiler is live, and `listed` sizes the buffer as it was told to.
        let names =
            listed(0, |len, bytes| unsafe { self.functions.options(self.handle, bytes, len) });
        names.ok().map(|names| text(&names))
    }

    /// Lends `call` the model as VCL takes it, and adds the log to a failure.
    fn with_model<T>(
        &self,
        source: &Source<'_>,
        flags: &CString,
        call: impl FnOnce(VclModel) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let model = source.serialize(self.version);
        let (model_len, flags_len) = (model.len() as u64, flags.count_bytes() as u64);
        let outcome =
            call(VclModel { model: model.as_ptr(), model_len, flags: flags.as_ptr(), flags_len });
        outcome.map_err(|failure| {
            // SAFETY: the log lasts as long as the compiler, and `listed` sizes the buffer.
            let log = listed(0, |len, bytes| unsafe { self.functions.log(self.log, len, bytes) });
            let log = text(&log.unwrap_or_default());
            Error::Compiler { compiler: self.name(), status: failure.to_string(), log }
        })
    }
}

impl Drop for Vcl {
    fn drop(&mut self) {
        // SAFETY: `start` made it, and nothing made from it is kept.
        let _ = unsafe { self.functions.destroy(self.handle) };
    }
}

fn resolve(library: &Library) -> Result<Functions, String> {
    let missing = std::cell::OnceCell::new();
    // SAFETY: these are VCL's names, and a `Library` is never unloaded.
    let functions = unsafe {
        Functions::resolve(|name, is_required| {
            let address = library.function::<NonNull<c_void>>(name);
            if is_required && address.is_none() {
                missing.get_or_init(|| format!("it does not export {name}"));
            }
            address
        })
    };
    missing.into_inner().map_or(Ok(functions), Err)
}

/// An allocator, and what the compiler has written through it.
#[repr(C)]
struct Blobs {
    allocator: VclAllocator,
    made: Vec<Vec<u8>>,
}

unsafe extern "C" fn allocate(allocator: *mut VclAllocator, len: u64) -> *mut u8 {
    // SAFETY: the compiler hands back the pointer that it was given, during that call.
    let made = unsafe { &mut (*allocator.cast::<Blobs>()).made };
    made.push(vec![0; len as usize]);
    made.last_mut().map_or(ptr::null_mut(), Vec::as_mut_ptr)
}

unsafe extern "C" fn deallocate(allocator: *mut VclAllocator, start: *mut u8) {
    // SAFETY: as above.
    unsafe { &mut (*allocator.cast::<Blobs>()).made }.retain(|blob| blob.as_ptr() != start);
}
