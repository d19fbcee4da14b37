//! Reading a container, whose tensors are borrowed from its bytes.

use std::path::Path;

use bytes::Bytes;
use safetensors::SafeTensors;
use safetensors::tensor::Metadata;
use serde::de::DeserializeOwned;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{CHECKSUM_BYTES, Contents, Element, Envelope, FORMAT_VERSION, METADATA_KEY, read_file};
use crate::Result;
use crate::error::name_of;
use crate::memory::Array;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The bytes come from outside: read them all, and compare the checksum.
    Verify,
    /// The host has held these bytes since they were verified. Their structure is still checked.
    Verified,
}

pub struct Reader {
    data: Bytes,
    metadata: Metadata,
}

/// Rewrites the JSON of a file of format version 1 as this version has it.
pub type Upgrade<'a> = &'a dyn Fn(Value, &Reader) -> Result<Value>;

impl Reader {
    /// Opens a container of the given contents, and parses its metadata.
    pub fn open<T: DeserializeOwned>(
        bytes: Bytes,
        contents: Contents,
        trust: Trust,
        upgrade: Upgrade,
    ) -> Result<(Self, T)> {
        let (header_bytes, metadata) = header(&bytes)?;
        let reader = Self { data: bytes.slice(8 + header_bytes..), metadata };
        let text = our_text(&reader.metadata)?;
        if trust == Trust::Verify {
            let (body, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
            ensure!(
                checksum == xxh3_64(body).to_le_bytes(),
                Format,
                "the file is damaged: its checksum does not match"
            );
        }
        let about = match serde_json::from_str::<Envelope<T>>(text) {
            Ok(envelope) if (envelope.format_version, envelope.contents) == (FORMAT_VERSION, contents) => {
                envelope.about
            }
            _ => {
                let unreadable = |cause| error!(Format, "the file's metadata cannot be read: {cause}");
                let Envelope { format_version, contents: found, about } =
                    serde_json::from_str(text).map_err(unreadable)?;
                admit(format_version, found, contents)?;
                let about = if format_version == 1 { upgrade(about, &reader)? } else { about };
                serde_json::from_value(about).map_err(unreadable)?
            }
        };
        Ok((reader, about))
    }

    /// Reads and verifies a file that is the same in every version, and hands it to `build`.
    pub fn load<A: DeserializeOwned, T>(
        path: &Path,
        contents: Contents,
        build: impl FnOnce(Self, A) -> Result<T>,
    ) -> Result<T> {
        Self::load_upgraded(path, contents, &|about, _| Ok(about), build)
    }

    /// The same for any file. Every error names it.
    pub fn load_upgraded<A: DeserializeOwned, T>(
        path: &Path,
        contents: Contents,
        upgrade: Upgrade,
        build: impl FnOnce(Self, A) -> Result<T>,
    ) -> Result<T> {
        let opened = Self::open(read_file(path)?, contents, Trust::Verify, upgrade);
        let built = opened.and_then(|(reader, about)| build(reader, about));
        built.map_err(|error| error.within(format_args!("`{}`", path.display())))
    }

    pub fn has(&self, name: &str) -> bool {
        self.metadata.info(name).is_some()
    }

    pub fn array<T: Element>(&self, name: &str) -> Result<Array<T>> {
        let info = self.metadata.info(name).filter(|info| info.dtype == T::DTYPE);
        let info =
            info.ok_or_else(|| error!(Format, "the file has no tensor `{name}` of type {}", T::DTYPE))?;
        Array::from_bytes(self.data.slice(info.data_offsets.0..info.data_offsets.1))
    }

    /// A tensor that must hold `rows * columns` numbers.
    pub fn matrix<T: Element>(&self, name: &str, rows: usize, columns: usize) -> Result<Array<T>> {
        let array = self.array(name)?;
        ensure!(
            Some(array.len()) == rows.checked_mul(columns),
            Format,
            "the tensor `{name}` holds {} numbers, not {rows} x {columns}",
            array.len()
        );
        Ok(array)
    }
}

fn header(bytes: &[u8]) -> Result<(usize, Metadata)> {
    SafeTensors::read_metadata(bytes)
        .map_err(|cause| error!(Format, "the file is cut short, damaged or not a netbag file ({cause})"))
}

fn our_text(metadata: &Metadata) -> Result<&String> {
    let text = metadata.metadata().as_ref().and_then(|all| all.get(METADATA_KEY));
    text.ok_or_else(|| error!(Format, "the file is safetensors, but is damaged or not a netbag file"))
}

/// What a file's bytes say that they hold. If they do not say, opening them tells why.
pub fn contents_of(bytes: &[u8]) -> Option<Contents> {
    // The envelope starts with it, so the long rest need not be parsed.
    const KEY: &str = r#"\"contents\":\""#;
    let (size, rest) = bytes.split_first_chunk()?;
    let header = std::str::from_utf8(rest.get(..usize::try_from(u64::from_le_bytes(*size)).ok()?)?).ok()?;
    serde_json::from_value(header.split_once(KEY)?.1.split_once('\\')?.0.into()).ok()
}

fn admit(version: u32, contents: Contents, wanted: Contents) -> Result<()> {
    ensure!(
        (1..=FORMAT_VERSION).contains(&version),
        Format,
        "the file has format version {version}, and this netbag reads up to {FORMAT_VERSION}: upgrade netbag"
    );
    ensure!(
        contents == wanted,
        Format,
        "the file is of the kind \"{}\", not \"{}\"",
        name_of(&contents),
        name_of(&wanted)
    );
    Ok(())
}
