//! An ensemble as a model file, and back.

use std::path::Path;

use bytes::Bytes;

use super::{About, Ensemble, Training};
use crate::Result;
use crate::data::MOST_ROWS;
use crate::store::{Contents, Reader, Trust, Writer};
use crate::train::Member;
use crate::train::model_file::{Read, Written, inconsistent};

impl Ensemble {
    /// The model file, ready to write. It shares the ensemble's arrays: drop the ensemble first, and
    /// each is freed as it is written.
    pub fn writer(&self) -> Result<Writer> {
        let mut writer = Writer::new(Contents::Ensemble, &Written::new(&self.about, &self.graph));
        let Training { rows, observed, weights, copies, resample } = self.training.clone();
        writer.vector("rows", rows);
        writer.matrix("observed", self.outcome().names.len(), [observed]);
        writer.vector("case_weights", weights);
        writer.matrix("copies", 2, [copies]);
        writer.vector("scores", self.scores.clone());
        writer.vector("resample", resample);
        writer.vector("host", self.host.clone());
        Member::write_all(&self.members, self.widths(), &mut writer).map(|()| writer)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        self.writer()?.save(path)
    }

    /// Opens the bytes of a model file, and borrows its arrays from them.
    pub fn from_bytes(bytes: Bytes, trust: Trust) -> Result<Self> {
        let (reader, read) = Reader::open(bytes, Contents::Ensemble, trust)?;
        Self::from_reader(&reader, read, trust)
    }

    pub fn load(path: &Path) -> Result<Self> {
        Reader::load(path, Contents::Ensemble, |reader, read| Self::from_reader(&reader, read, Trust::Verify))
    }

    fn from_reader(reader: &Reader, Read { model }: Read<About>, trust: Trust) -> Result<Self> {
        let rows = reader.array::<u32>("rows")?;
        let training = Training {
            observed: reader.matrix("observed", rows.len(), model.identity.outcome.names.len())?,
            weights: reader.matrix("case_weights", rows.len(), 1)?,
            copies: if model.identity.has_individuals { reader.array("copies")? } else { Default::default() },
            resample: reader.array("resample")?,
            rows,
        };
        let mut ensemble = Self::empty(model, training).map_err(inconsistent)?;
        ensemble.members = Member::read_all(reader, ensemble.widths())?;
        (ensemble.scores, ensemble.host) = (reader.array("scores")?, reader.array("host")?);
        if trust == Trust::Verify {
            ensure!(
                ensemble.is_consistent(),
                Format,
                "the model in the file is inconsistent: its rows or classes are out of range"
            );
        }
        Ok(ensemble)
    }

    /// Whether every position that the arrays hold points at something.
    fn is_consistent(&self) -> bool {
        let (identity, Training { rows, observed, copies, .. }) = (&self.about.identity, &self.training);
        let classes = self.outcome().classes.as_ref().map(|classes| 0.0..classes.len() as f64);
        let is_density = self.outcome().family() == crate::family::Family::Heteroscedastic;
        identity.rows.max(identity.ahead_rows) <= MOST_ROWS
            && (is_density || (self.about.held_variance.is_none() && self.about.calibration.is_none()))
            && rows.is_sorted()
            && rows.iter().chain(copies.iter()).all(|&row| (row as usize) < identity.rows)
            && classes.is_none_or(|classes| observed.iter().all(|code| classes.contains(code)))
            && self
                .members
                .iter()
                .all(|member| member.oob_rows.iter().all(|&row| (row as usize) < rows.len()))
    }
}
