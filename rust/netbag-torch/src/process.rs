//! What libtorch keeps for a thread or for the whole process.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use netbag::Result;
use netbag::engine::cuda::Elementwise;
use netbag::engine::torch::table::Counts;
use netbag::engine::torch::{Libtorch, library_holding};
use tch::{Cuda, Device};

use crate::{allocator, host};

/// Each tch works with only one libtorch, and does not say which.
const LIBTORCH_OF_TCH: [(&str, [u8; 2]); 2] = [("0.24", [2, 11]), ("0.26", [2, 13])];

unsafe extern "C" {
    /// The major, minor and patch versions, from the highest byte down.
    safe fn aoti_torch_abi_version() -> u64;

    /// In `set_up.cpp`.
    safe fn netbag_set_up_libtorch(
        allocate: extern "C" fn(usize) -> *mut c_void,
        release: unsafe extern "C" fn(*mut c_void),
    );

    /// Zero if the device does not answer.
    safe fn netbag_free_cuda_bytes(index: usize) -> usize;

    safe fn netbag_empty_cuda_cache();

    safe fn netbag_count_operations(operations: &mut u64, scalar_reads: &mut u64);
}

/// Whether a model has been given a CUDA device. Until then, CUDA is left alone.
static USES_CUDA: AtomicBool = AtomicBool::new(false);

/// What the linker gives this library and libtorch for `name`, or null.
#[cfg(unix)]
fn symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// Windows binds each name to one library, so only libtorch is asked.
#[cfg(windows)]
fn symbol(name: &CStr) -> *mut c_void {
    let libtorch = libloading::os::windows::Library::open_already_loaded("torch_cpu.dll");
    // SAFETY: the symbol is taken as a bare address, in a library that is never unloaded.
    let address =
        libtorch.and_then(|libtorch| unsafe { libtorch.get::<*mut c_void>(name).map(|found| *found) });
    address.unwrap_or(std::ptr::null_mut())
}

fn needed_libtorch() -> [u8; 2] {
    let is_used = |tch: &str| include_str!("../Cargo.toml").contains(&format!("tch = \"{tch}\""));
    LIBTORCH_OF_TCH.into_iter().find(|(tch, _)| is_used(tch)).expect("the manifest names a known tch").1
}

/// Checks libtorch and sets it up, before any tensor is made.
pub fn start() -> Result<Libtorch> {
    let [major, minor, patch, ..] = aoti_torch_abi_version().to_be_bytes();
    let (version, path) =
        (format!("{major}.{minor}.{patch}"), library_holding(symbol(c"aoti_torch_abi_version")));
    let needed @ [needed_major, needed_minor] = needed_libtorch();
    ensure!(
        [major, minor] == needed,
        Engine,
        "the torch engine needs libtorch {needed_major}.{needed_minor}, but was given {version} from {}: \
         take that folder off the library path",
        path.unwrap_or_default().display()
    );
    // Windows loads only the libraries whose symbols are used. A libtorch without CUDA has no such file.
    #[cfg(windows)]
    // SAFETY: it is part of libtorch, and is never unloaded.
    std::mem::forget(unsafe { libloading::Library::new("torch_cuda.dll") });
    netbag_set_up_libtorch(allocator::allocate, allocator::release);
    Ok(Libtorch { path, version, blas: library_holding(symbol(c"sgemm_")), cuda_devices: cuda_devices() })
}

fn cuda_devices() -> usize {
    Cuda::device_count() as usize
}

pub fn device(name: &str) -> Result<Device> {
    if name == "cpu" {
        return Ok(Device::Cpu);
    }
    let index = name.strip_prefix("cuda:").and_then(|index| index.parse().ok()).unwrap_or(0);
    let remedy = if tch::utils::has_cuda() {
        ""
    } else {
        ". If this machine has a GPU, check its driver, and that the torch engine is built on a libtorch with CUDA"
    };
    ensure!(
        index < cuda_devices(),
        Engine,
        "`device` is \"{name}\", but libtorch finds {} CUDA devices: use \"cpu\"{remedy}",
        cuda_devices()
    );
    USES_CUDA.store(true, Relaxed);
    Ok(Device::Cuda(index))
}

pub fn free_bytes(name: &str) -> Result<usize> {
    let Device::Cuda(index) = device(name)? else { bail!(Internal, "\"{name}\" is not a CUDA device") };
    let free = netbag_free_cuda_bytes(index);
    ensure!(free > 0, Engine, "`device` \"{name}\" cannot be used: it is full, or held by another process");
    Ok(free)
}

pub extern "C" fn counts() -> Counts {
    let (mut operations, mut scalar_reads) = (0, 0);
    netbag_count_operations(&mut operations, &mut scalar_reads);
    Counts {
        operations,
        uploads: host::UPLOADS.load(Relaxed),
        waits: host::DOWNLOADS.load(Relaxed) + scalar_reads,
    }
}

/// Sets the threads within an operation, for the calling thread, which is never the host's.
pub fn use_threads(threads: usize) {
    thread_local!(static THREADS: Cell<usize> = const { Cell::new(0) });
    if THREADS.replace(threads) != threads {
        // A thread's first query resets its count to the one last set anywhere, so get that over with.
        tch::get_num_threads();
        tch::set_num_threads(threads as i32);
    }
}

/// Gives back to the system what is kept for later steps: spare tensors here and on devices, MKL's
/// buffers and free pages.
pub fn return_memory() {
    if USES_CUDA.load(Relaxed) {
        netbag_empty_cuda_cache();
    }
    allocator::return_spares();
    let free_buffers = symbol(c"MKL_Free_Buffers");
    if !free_buffers.is_null() {
        // SAFETY: MKL's function takes no arguments, and frees only what no thread is using.
        unsafe { std::mem::transmute::<*mut c_void, extern "C" fn()>(free_buffers)() };
    }
    netbag::memory::return_free_pages();
}

/// The runtime's own kernels, if this is a device that can have them.
pub fn elementwise(device: Device) -> Option<Elementwise> {
    if let Device::Cuda(index) = device { Elementwise::on(index) } else { None }
}
