//! The CUDA driver, loaded on first use, and a device as it describes it.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use libloading::Library;
use once_cell::sync::OnceCell;

use crate::Result;
use crate::job::lock;

/// The environment variable that gives the path of the driver's library.
const DRIVER_VARIABLE: &str = "NETBAG_CUDA_DRIVER";

const OUT_OF_MEMORY: c_int = 2;

/// The first with tensor cores for float32's range.
const LEAST_CAPABILITY: usize = 80;

/// A handle of the driver's, or an address on a device.
pub type Handle = u64;

/// Defines a table of a C library's functions, all of which return a status.
macro_rules! functions {
    ($table:ident { $($field:ident = $symbol:literal ($($argument:ty),*);)+ }) => {
        pub struct $table {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> std::ffi::c_int,)+
        }

        impl $table {
            /// The library is never unloaded.
            fn of(library: libloading::Library) -> Result<Self, libloading::Error> {
                let library = Box::leak(Box::new(library));
                // SAFETY: the signatures are those of CUDA's headers.
                unsafe { Ok(Self { $($field: *library.get($symbol)?,)+ }) }
            }
        }
    };
}

functions!(Driver {
    init = c"cuInit"(c_uint);
    error_text = c"cuGetErrorString"(c_int, *mut *const c_char);
    device_count = c"cuDeviceGetCount"(*mut c_int);
    attribute = c"cuDeviceGetAttribute"(*mut c_int, c_int, c_int);
    retain_context = c"cuDevicePrimaryCtxRetain"(*mut Handle, c_int);
    set_context = c"cuCtxSetCurrent"(Handle);
    memory_info = c"cuMemGetInfo_v2"(*mut usize, *mut usize);
    allocate = c"cuMemAlloc_v2"(*mut Handle, usize);
    free = c"cuMemFree_v2"(Handle);
    allocate_pinned = c"cuMemHostAlloc"(*mut *mut c_void, usize, c_uint);
    upload = c"cuMemcpyHtoDAsync_v2"(Handle, *const u8, usize, Handle);
    download = c"cuMemcpyDtoHAsync_v2"(*mut u8, Handle, usize, Handle);
    fill = c"cuMemsetD8Async"(Handle, u8, usize, Handle);
    create_stream = c"cuStreamCreate"(*mut Handle, c_uint);
    wait = c"cuStreamSynchronize"(Handle);
    load_module = c"cuModuleLoadData"(*mut Handle, *const u8);
    unload_module = c"cuModuleUnload"(Handle);
    function = c"cuModuleGetFunction"(*mut Handle, Handle, *const c_char);
    set_function_attribute = c"cuFuncSetAttribute"(Handle, c_int, c_int);
    launch = c"cuLaunchKernel"(Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const c_void, *const c_void);
});

/// Calls a function of a device's driver, and turns its status into a result.
macro_rules! cuda {
    ($device:expr, $function:ident($($argument:expr),*)) => {
        $device.driver.check(($device.driver.$function)($($argument),*))
    };
}

impl Driver {
    fn get() -> Result<&'static Self> {
        static LOADED: OnceCell<Driver> = OnceCell::new();
        LOADED.get_or_try_init(|| {
            let usual = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
            // SAFETY: it is NVIDIA's driver, or what the user named in its place.
            let library = unsafe { Library::new(std::env::var_os(DRIVER_VARIABLE).unwrap_or(usual.into())) };
            let driver = library
                .and_then(Self::of)
                .map_err(|_| error!(Engine, "NVIDIA's driver ({usual}) cannot be loaded"))?;
            // SAFETY: it takes no flags.
            driver.check(unsafe { (driver.init)(0) }).map(|()| driver)
        })
    }

    pub fn check(&self, status: c_int) -> Result<()> {
        ensure!(status != OUT_OF_MEMORY, Memory, "the device is out of memory");
        if status == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: the driver gives a constant string, or null.
        let text = unsafe {
            (self.error_text)(status, &mut text);
            text.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        bail!(Engine, "CUDA failed with error {status}: {}", text.unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// As 90 for compute capability 9.0.
    pub capability: usize,
    pub multiprocessors: usize,
    /// In each of those.
    pub shared_bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Device {
    pub(super) driver: &'static Driver,
    /// The primary context, which libtorch shares. It is kept, since making it takes most of a second.
    pub(super) context: Handle,
    pub(super) limits: Limits,
}

impl Device {
    /// Makes "cuda" or "cuda:N" this thread's device.
    pub fn open(name: &str) -> Result<Self> {
        static OPENED: Mutex<BTreeMap<c_int, Device>> = Mutex::new(BTreeMap::new());
        let index = name.strip_prefix("cuda:").map_or(0, |index| index.parse().unwrap_or(c_int::MAX));
        let (driver, mut opened) = (Driver::get()?, lock(&OPENED));
        let device = opened.get(&index).copied().map_or_else(|| Self::new(driver, index), Ok)?;
        opened.insert(index, device);
        device.enter().map(|()| device)
    }

    fn new(driver: &'static Driver, index: c_int) -> Result<Self> {
        let (mut count, mut context) = (0, 0);
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: it writes one number.
            driver.check(unsafe { (driver.attribute)(&mut value, attribute, index) }).map(|()| value as usize)
        };
        // SAFETY: it writes one number.
        driver.check(unsafe { (driver.device_count)(&mut count) })?;
        ensure!(index < count, Engine, "the driver finds {count} CUDA devices");
        let [major, minor, multiprocessors, shared_bytes] = [75, 76, 16, 81].map(attribute);
        let limits = Limits {
            capability: 10 * major? + minor?,
            multiprocessors: multiprocessors?,
            shared_bytes: shared_bytes?,
        };
        ensure!(limits.capability >= LEAST_CAPABILITY, Engine, "its compute capability is below 8.0");
        // SAFETY: it writes one handle.
        driver.check(unsafe { (driver.retain_context)(&mut context, index) })?;
        Ok(Self { driver, context, limits })
    }

    pub(super) fn enter(&self) -> Result<()> {
        // SAFETY: the context is never released.
        unsafe { cuda!(self, set_context(self.context)) }
    }

    pub fn free_bytes(&self) -> Result<usize> {
        let mut free = 0;
        // SAFETY: it writes two numbers.
        unsafe { cuda!(self, memory_info(&mut free, &mut 0)) }.map(|()| free)
    }

    /// Its contents are unspecified.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let mut address = 0;
        // SAFETY: it writes one address.
        unsafe { cuda!(self, allocate(&mut address, bytes.max(1))) }?;
        Ok(Buffer { device: *self, address, bytes, _charge: crate::memory::Charge::new(1, bytes) })
    }

    pub(super) fn allocate_pinned(&self, bytes: usize) -> Result<&'static mut [u8]> {
        let mut start = null_mut();
        // SAFETY: the memory is ours for good, and is cleared before it becomes a slice.
        unsafe {
            cuda!(self, allocate_pinned(&mut start, bytes, 0))?;
            start.cast::<u8>().write_bytes(0, bytes);
            Ok(std::slice::from_raw_parts_mut(start.cast(), bytes))
        }
    }
}

pub struct Buffer {
    device: Device,
    pub(super) address: Handle,
    pub(super) bytes: usize,
    _charge: crate::memory::Charge,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the address came from `allocate`, and its stream has finished with it.
        let _ = self.device.enter().and_then(|()| unsafe { cuda!(self.device, free(self.address)) });
    }
}
