//! Compiling a program with NVRTC, which is loaded on first use, and keeping the last few.

use std::ffi::{CStr, CString, OsString, c_char, c_int};
use std::path::Path;
use std::ptr::null;
use std::sync::{Arc, Mutex};

use libloading::Library;
use once_cell::sync::OnceCell;

use super::driver::{Device, Handle};
use crate::Result;
use crate::job::lock;

/// The environment variable that gives the path of NVRTC's library.
const NVRTC_VARIABLE: &str = "NETBAG_NVRTC";

const USUAL_NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
} else {
    &["libnvrtc.so.13", "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so"]
};

const MOST_KEPT: usize = 16;

/// The attribute of a kernel that lets it have more than 48 kB of shared memory.
const MOST_DYNAMIC_SHARED_BYTES: c_int = 8;

functions!(Nvrtc {
    version = c"nvrtcVersion"(*mut c_int, *mut c_int);
    create = c"nvrtcCreateProgram"(*mut Handle, *const c_char, *const c_char, c_int, *const c_char, *const c_char);
    compile = c"nvrtcCompileProgram"(Handle, c_int, *const *const c_char);
    log_size = c"nvrtcGetProgramLogSize"(Handle, *mut usize);
    log = c"nvrtcGetProgramLog"(Handle, *mut u8);
    binary_size = c"nvrtcGetCUBINSize"(Handle, *mut usize);
    binary = c"nvrtcGetCUBIN"(Handle, *mut u8);
    destroy = c"nvrtcDestroyProgram"(*mut Handle);
});

impl Nvrtc {
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceCell<Nvrtc> = OnceCell::new();
        LOADED.get_or_try_init(|| {
            let names = std::env::var_os(NVRTC_VARIABLE)
                .map_or(Vec::from_iter(USUAL_NAMES.iter().map(OsString::from)), |path| vec![path]);
            let found = names.iter().find_map(|name| Self::open(Path::new(name)));
            found.ok_or_else(|| {
                error!(
                    Engine,
                    "NVRTC of CUDA 12 or 13 cannot be loaded: install it, or set {NVRTC_VARIABLE} to its path"
                )
            })
        })
    }

    fn open(path: &Path) -> Option<Self> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it is NVIDIA's compiler, or what the user named in its place.
        unsafe {
            let nvrtc = Library::new(path).and_then(Self::of).ok()?;
            // It asks for its other half by name alone, which fails in a folder that the linker does not search.
            (nvrtc.version)(&mut major, &mut minor);
            std::mem::forget(Library::new(
                path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")),
            ));
            Some(nvrtc)
        }
    }

    fn build(&self, source: &str, capability: usize) -> Result<Vec<u8>> {
        let [source, target] = [source.to_owned(), format!("--gpu-architecture=sm_{capability}")]
            .map(|text| CString::new(text).expect("the source holds no text of a user's"));
        // The host flushes subnormal numbers too. Division and roots are then good to two units in the last place.
        let options = [&*target, c"--std=c++17", c"--ftz=true", c"--prec-div=false", c"--prec-sqrt=false"]
            .map(CStr::as_ptr);
        let (mut program, mut size) = (0, 0);
        // SAFETY: the strings outlive the calls, and the output has the size that NVRTC asks for.
        let (status, output) = unsafe {
            let created =
                (self.create)(&mut program, source.as_ptr(), c"netbag.cu".as_ptr(), 0, null(), null());
            ensure!(created == 0, Engine, "NVRTC failed with error {created}");
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let (measure, read) =
                if status == 0 { (self.binary_size, self.binary) } else { (self.log_size, self.log) };
            measure(program, &mut size);
            let mut output = vec![0; size + 1];
            read(program, output.as_mut_ptr());
            (self.destroy)(&mut program);
            (status, output)
        };
        let log = || CStr::from_bytes_until_nul(&output).unwrap_or_default().to_string_lossy();
        ensure!(
            status == 0,
            Engine,
            "NVRTC could not compile this network, which `engine` \"torch\" may run: {:.2000}",
            log()
        );
        Ok(output)
    }
}

pub struct Module {
    device: Device,
    source: String,
    /// Stacks that need the same program wait here for the first to compile it.
    handle: OnceCell<Handle>,
}

impl Module {
    pub fn of(device: Device, source: &str) -> Arc<Self> {
        static KEPT: Mutex<Vec<Arc<Module>>> = Mutex::new(Vec::new());
        let mut kept = lock(&KEPT);
        let known = kept
            .extract_if(.., |module| module.device.context == device.context && module.source == source)
            .next();
        let module = known
            .unwrap_or_else(|| Arc::new(Self { device, source: source.to_owned(), handle: OnceCell::new() }));
        kept.insert(0, module.clone());
        kept.truncate(MOST_KEPT);
        module
    }

    pub fn kernel(&self, name: &CStr, shared_bytes: usize) -> Result<Handle> {
        let (device, mut function) = (self.device, 0);
        let module = self.handle.get_or_try_init(|| {
            let (binary, mut module) = (Nvrtc::get()?.build(&self.source, device.limits.capability)?, 0);
            // SAFETY: the binary is NVRTC's.
            device
                .enter()
                .and_then(|()| unsafe { cuda!(device, load_module(&mut module, binary.as_ptr())) })
                .map(|()| module)
        })?;
        // SAFETY: the module is loaded, and the name is a C string.
        unsafe {
            cuda!(device, function(&mut function, *module, name.as_ptr()))?;
            cuda!(
                device,
                set_function_attribute(function, MOST_DYNAMIC_SHARED_BYTES, shared_bytes as c_int)
            )?;
        }
        Ok(function)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Some(&module) = self.handle.get() {
            // SAFETY: no launch can follow, and the driver waits for those that are under way.
            let _ = self.device.enter().and_then(|()| unsafe { cuda!(self.device, unload_module(module)) });
        }
    }
}
