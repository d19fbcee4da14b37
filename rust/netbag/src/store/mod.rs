//! The one container for models, members, trainers and checkpoints: a safetensors file with JSON
//! metadata, a format version and a checksum. `docs/model-file.md` describes it.

mod files;
mod read;
mod write;

use bytemuck::Pod;
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

pub use files::{FolderLock, UNFINISHED_PREFIX, file_size, io_error, read_file, write_atomically};
pub use read::{Reader, Trust, Upgrade, contents_of};
pub use write::Writer;

pub const FORMAT_VERSION: u32 = 2;

/// The key of our JSON text among the safetensors metadata.
const METADATA_KEY: &str = "netbag";

/// The last tensor: XXH3-64 of every byte before it.
const CHECKSUM: &str = "checksum";
const CHECKSUM_BYTES: usize = 8;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contents {
    Ensemble,
    Member,
    Trainer,
    Checkpoint,
    RunningMember,
    SequenceModel,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format_version: u32,
    contents: Contents,
    about: T,
}

/// A number that a tensor can hold.
pub trait Element: Pod + Send {
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($number:ty => $dtype:ident),+) => {
        $(impl Element for $number {
            const DTYPE: Dtype = Dtype::$dtype;
        })+
    };
}

elements!(u8 => U8, u32 => U32, u64 => U64, f32 => F32, f64 => F64);

const _: () = assert!(cfg!(target_endian = "little"), "tensors are borrowed as little-endian");
