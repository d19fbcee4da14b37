//! The one error type: a kind for programs and a message for people.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

/// What went wrong. C gives each kind a status, and R a condition class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A call was made wrongly: a null pointer, a short buffer, a type that the fit lacks.
    Argument,
    /// An option is unknown, out of range or at odds with another.
    Option,
    /// The data cannot be used.
    Data,
    /// A loss or a gradient was not finite.
    Diverged,
    Cancelled,
    /// The work does not fit the budget, or an allocation failed.
    Memory,
    Io,
    /// A model or checkpoint is damaged, or is not one of ours.
    Format,
    /// The engine or the device is missing, or cannot run this network.
    Engine,
    /// Another thread or process is using the trainer or the folder.
    Busy,
    /// A callback of the host reported a failure.
    Callback,
    /// A fault in netbag.
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    /// Puts the place where the error arose before its message.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`] of the named [`Kind`] from a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Kind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] of the named [`Kind`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}

/// Returns an [`Error`] of the named [`Kind`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => $crate::bail!($($error)+),
        }
    };
}

/// Runs `work`, turning a panic into an error.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        bail!(Internal, "a fault in netbag: {}", text.unwrap_or("no message"))
    })
}

/// Stops panics from printing. A shared library has a hook of its own, so the host's is untouched.
pub fn silence_panics() {
    static SILENCED: std::sync::Once = std::sync::Once::new();
    SILENCED.call_once(|| std::panic::set_hook(Box::new(|_| {})));
}

/// The name that serde gives to a unit variant, which is the one that users write.
pub fn name_of(variant: &impl Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        other => unreachable!("{other:?} is not a unit variant"),
    }
}
