//! Turning libtorch's exceptions, of which only the text survives, into errors.

use std::fmt::Display;

use netbag::{Error, Kind, memory};
use tch::TchError;

const OUT_OF_MEMORY: [&str; 6] = [
    "can't allocate memory",
    "CUDA out of memory",
    "CUDA error: out of memory",
    "would exceed allowed memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "std::bad_alloc",
];

/// The bytes of the allocation that failed, where the text gives them.
pub fn refused_bytes(exception: &TchError) -> Option<usize> {
    let text = exception.to_string();
    let mut words = text.split_once("ried to allocate ")?.1.split([' ', '\n']);
    let (amount, unit) = (words.next()?.parse::<f64>().ok()?, words.next()?);
    let power = ["bytes", "KiB", "MiB", "GiB"].iter().position(|known| unit.starts_with(known))?;
    Some((amount * 1024f64.powi(power as i32)) as usize)
}

pub fn error_in(place: impl Display, exception: &TchError) -> Error {
    let text = exception.to_string();
    if !OUT_OF_MEMORY.iter().any(|phrase| text.contains(phrase)) {
        // A C++ stack trace follows the first line.
        return error!(Engine, "{place}: {}", text.lines().next().unwrap_or_default());
    }
    let amount = refused_bytes(exception).map_or("memory".to_owned(), memory::describe);
    error!(Memory, "{place}: libtorch could not allocate {amount}")
}

/// tch panics where an operation with a scalar argument throws, since freeing the scalar finds the exception first.
pub fn unmasked(error: Error) -> Error {
    let exception = TchError::Torch(error.message.clone());
    let found = (error.kind == Kind::Internal).then(|| error_in("a pass", &exception));
    found.filter(|found| found.kind == Kind::Memory).unwrap_or(error)
}

pub fn as_exception(error: Error) -> TchError {
    TchError::Torch(error.message)
}

pub trait Within<T> {
    fn within(self, place: impl Display) -> netbag::Result<T>;
}

impl<T> Within<T> for tch::Result<T> {
    fn within(self, place: impl Display) -> netbag::Result<T> {
        self.map_err(|exception| error_in(place, &exception))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_from(text: &str) -> Error {
        error_in("here", &TchError::Torch(text.to_owned()))
    }

    #[test]
    fn each_wording_of_a_shortage_is_a_memory_error() {
        for (text, amount) in [
            (
                "DefaultCPUAllocator: can't allocate memory: you tried to allocate 4096 bytes. Error",
                "4096 bytes",
            ),
            ("CUDA out of memory. Tried to allocate 1.50 GiB. GPU 0 has", "1610612736 bytes"),
            ("CUDA error: out of memory\nCUDA kernel errors might", "memory"),
            ("Allocation on device 0 would exceed allowed memory. (out of memory)", "memory"),
            ("std::bad_alloc", "memory"),
        ] {
            let error = error_from(text);
            assert_eq!(error.kind, netbag::Kind::Memory);
            assert!(
                error.message.starts_with(&format!("here: libtorch could not allocate {amount}")),
                "{error}"
            );
        }
    }

    #[test]
    fn other_exceptions_lose_their_stack_trace() {
        let error = error_from("shapes differ\nException raised from\nframe #0");
        assert_eq!(error.kind, netbag::Kind::Engine);
        assert!(error.message.ends_with("shapes differ"), "{error}");
    }
}
