//! A trainer as bytes, which serve as its file and as its snapshots.

use std::path::Path;

use bytes::Bytes;

use super::{About, Trainer};
use crate::config::Control;
use crate::store::{Contents, Reader, Trust, Writer};
use crate::{Result, migrate};

impl Trainer {
    /// A copy of the whole trainer. Its bytes are both a trainer's file and a snapshot.
    pub fn writer(&mut self) -> Result<Writer> {
        self.about.position = self.learner.position;
        self.about.learning.descent.learn_rate = self.learner.descent.learn_rate;
        let mut writer = Writer::new(Contents::Trainer, &self.about);
        self.with_learner(1, |this, _| this.learner.save(&mut writer, false))?;
        Ok(writer)
    }

    /// Goes back to a snapshot's weights, optimiser state and step. The learning rate and the loss's
    /// statistics stay as they are.
    pub fn restore(&mut self, snapshot: Bytes) -> Result<()> {
        let (reader, theirs): (_, About) =
            Reader::open(snapshot, Contents::Trainer, Trust::Verify, &migrate::trainer)?;
        let same_optimizer = theirs.learning.descent.optimizer == self.learner.descent.optimizer;
        let same_network = theirs.graph == self.learner.runner.spec.graph;
        ensure!(same_network && same_optimizer, Argument, "the snapshot is of another network or optimizer");
        self.with_learner(1, |this, _| this.learner.load(&reader, theirs.position, false))
    }

    /// Opens a trainer's bytes. It runs as it was set to, unless `control` is given.
    pub fn from_bytes(bytes: Bytes, control: Option<Control>) -> Result<Self> {
        let (reader, about) = Reader::open(bytes, Contents::Trainer, Trust::Verify, &migrate::trainer)?;
        Self::from_reader(reader, about, control)
    }

    pub fn load(path: &Path, control: Option<Control>) -> Result<Self> {
        Reader::load_upgraded(path, Contents::Trainer, &migrate::trainer, |reader, about| {
            Self::from_reader(reader, about, control)
        })
    }

    fn from_reader(reader: Reader, mut about: About, control: Option<Control>) -> Result<Self> {
        about.control = control.unwrap_or(about.control);
        about.control.check()?;
        // Before anything is allocated, so that a small file cannot claim a huge network.
        about.readout()?;
        reader.matrix::<f32>("weights", about.graph.parameter_count(), 1)?;
        let position = about.position;
        Self::set_up(about, |learner| learner.load(&reader, position, false))
    }
}
