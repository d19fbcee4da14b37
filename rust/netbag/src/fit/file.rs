//! A fit as a model file, and back.

use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{About, Data, Fit};
use crate::network::{Graph, Layer, Layout};
use crate::resample::Resample;
use crate::store::{Reader, Trust, Writer};
use crate::train::Member;
use crate::{Result, migrate};

/// Where a parameter lies in a row of the `weights` tensor. It is written for other readers only.
#[derive(Serialize)]
pub(super) struct ParameterPlace<'a> {
    name: &'a str,
    shape: &'a [usize],
    offset: usize,
}

pub(super) fn parameter_table(graph: &Graph) -> Vec<ParameterPlace<'_>> {
    let places = graph.parameters.iter().zip(Layout::packed(graph).places);
    places.map(|(own, (offset, _))| ParameterPlace { name: &own.name, shape: &own.shape, offset }).collect()
}

#[derive(Serialize)]
pub(super) struct Written<'a, A> {
    model: &'a About,
    data: &'a A,
    graph: &'a Graph,
    layers: &'a [Layer],
    parameters: Vec<ParameterPlace<'a>>,
}

#[derive(Deserialize)]
pub(super) struct Read<A> {
    model: About,
    data: A,
    graph: Graph,
    layers: Vec<Layer>,
}

impl<D: Data> Fit<D> {
    pub(super) fn written(&self) -> Written<'_, D::About> {
        let Self { about, graph, layers, .. } = self;
        Written { model: about, data: self.data.about(), graph, layers, parameters: parameter_table(graph) }
    }

    /// The model file, ready to write. It shares the fit's arrays: drop the fit first, and each is freed as it is written.
    pub fn writer(&self) -> Result<Writer> {
        let mut writer = Writer::new(D::CONTENTS, &self.written());
        self.data.write(&mut writer);
        writer.vector("host", self.host.clone());
        Member::write_all(&self.members, self.widths(), &mut writer).map(|()| writer)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        self.writer()?.save(path)
    }

    /// Opens the bytes of a model file, and borrows its arrays from them.
    pub fn from_bytes(bytes: Bytes, trust: Trust) -> Result<Self> {
        let (reader, read) = Reader::open(bytes, D::CONTENTS, trust, &migrate::model)?;
        Self::with_members(read, &reader, trust)
    }

    pub fn load(path: &Path) -> Result<Self> {
        Reader::load_upgraded(path, D::CONTENTS, &migrate::model, |reader, read| {
            Self::with_members(read, &reader, Trust::Verify)
        })
    }

    pub(super) fn without_members(
        read: Read<D::About>,
        reader: &Reader,
        resample: Option<Resample>,
    ) -> Result<Self> {
        let Read { model: about, data, graph, layers } = read;
        let data = D::read(data, &about.settings, &graph, reader, resample)
            .map_err(|error| error!(Format, "the model in the file is inconsistent: {error}"))?;
        Ok(Self { about, data, graph: graph.into(), layers, members: Vec::new(), host: Default::default() })
    }

    fn with_members(read: Read<D::About>, reader: &Reader, trust: Trust) -> Result<Self> {
        let mut fit = Self::without_members(read, reader, None)?;
        (fit.members, fit.host) = (Member::read_all(reader, fit.widths())?, reader.array("host")?);
        ensure!(
            trust == Trust::Verified || D::is_consistent(&fit),
            Format,
            "the model in the file is inconsistent: its rows or classes are out of range"
        );
        Ok(fit)
    }
}
