//! What a fit remembers of a source of sequences, and what it needs done with one.

use serde::{Deserialize, Serialize};

use super::{Evaluation, SequenceModel};
use crate::Result;
use crate::config::{Control, Options, Settings};
use crate::data::sequences::{Source, Subset};
use crate::engine::Spec;
use crate::fit::Data;
use crate::job::Workers;
use crate::network::sequence::{self, SourceKind};
use crate::network::{Block, Graph};
use crate::resample::Resample;
use crate::rng::{MemberId, Purpose};
use crate::store::{Contents, Reader, Writer};
use crate::train::sequences::{Coding, TrainingSequences, longest, reading_plan};
use crate::train::{Demand, Group, HISTORY_COLUMNS, Learner, Plan, Policy, Widths};

/// What one member adds to its job's progress.
const UNITS: u64 = 1 << 20;

/// Besides its validations, a history has a row for every step, or for every few if it would have more than this.
const MOST_STEP_ROWS: u64 = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sequences {
    /// The examples or texts for training, validation and testing.
    pub(super) split: [usize; 3],
    pub(super) coding: Coding,
    /// What the source left out.
    pub(super) too_long: usize,
    pub(super) skipped: usize,
    pub(super) steps_per_epoch: u64,
    pub(super) test: Option<Evaluation>,
}

impl Sequences {
    /// Splits the source. Unless it has been through this before, it also learns what it remembers.
    fn split<'a>(
        &mut self,
        source: &'a Source,
        graph: &Graph,
        seed: u64,
        batch_size: usize,
        workers: &Workers,
    ) -> Result<TrainingSequences<'a>> {
        longest(source, graph)?;
        let [training, validation, _] = subsets(seed, self.split);
        if self.steps_per_epoch == 0 {
            (self.coding, self.too_long, self.skipped) =
                (Coding::learn(source, &training)?, source.too_long(), source.skipped());
        }
        let prepared = TrainingSequences::new(
            source,
            [training, validation],
            (graph, self.coding.clone()),
            batch_size,
            workers,
        )?;
        self.steps_per_epoch = prepared.steps_per_epoch();
        Ok(prepared)
    }
}

impl Data for Sequences {
    const CONTENTS: Contents = Contents::SequenceModel;

    type About = Self;
    type Input<'a> = &'a Source;
    type Prepared<'a> = TrainingSequences<'a>;

    fn begin<'a>(
        source: Self::Input<'a>,
        options: &Options,
        seed: u64,
        workers: &Workers,
    ) -> Result<(SequenceModel, Self::Prepared<'a>)> {
        let options = options.for_sequences(network_for(source, options)?, source.count())?;
        let network = sequence::build(&options.network()?)?;
        let mut data = Self { split: options.resample().sizes(source.count()), ..Self::default() };
        let batch_size = options.batch_size.expect("`for_sequences` gives one").get();
        let prepared = data.split(source, &network.0, seed, batch_size, workers)?;
        let settings = options.sequence_settings(data.steps_per_epoch)?;
        Ok((
            SequenceModel::empty(data, (settings, source.fingerprint()), network, seed, &options.control)?,
            prepared,
        ))
    }

    fn prepare<'a>(
        fit: &mut SequenceModel,
        source: Self::Input<'a>,
        workers: &Workers,
    ) -> Result<Result<Self::Prepared<'a>>> {
        let count = fit.data.split.iter().fold(0, |count: usize, &part| count.saturating_add(part));
        if (source.fingerprint(), source.count()) != (fit.about.data_hash, count) || fit.data.split[0] == 0 {
            return Ok(Err(error!(Data, "this is not the source that the model was fitted on")));
        }
        fit.data
            .split(source, &fit.graph, fit.about.first.seed, fit.about.settings.batch_size.get(), workers)
            .map(Ok)
    }

    fn usual_members(&self) -> [usize; 2] {
        [1, 1]
    }

    /// Its rows are positions in a sequence.
    fn plan(
        fit: &SequenceModel,
        prepared: &TrainingSequences,
        members: usize,
        control: &Control,
    ) -> Result<Plan> {
        let (graph, longest) = (&fit.graph, longest(prepared.source, &fit.graph)?);
        let weights = graph.parameter_count() * size_of::<f32>();
        let history = MOST_STEP_ROWS as usize * HISTORY_COLUMNS.len() * size_of::<f64>();
        let demand = Demand {
            batch_rows: prepared.batch_size.saturating_mul(longest),
            least_piece_rows: longest,
            tasks: 1,
            snapshot: fit.data.split[1] > 0,
            data: prepared.source.heap_bytes().saturating_add(prepared.batch_bytes(graph, longest)),
            // A checkpoint copies four slots, at a time when the fresh gradients and the member's result are absent.
            bookkeeping: if control.checkpoint.is_some() { 2 * weights } else { 0 },
            results: (weights + history).saturating_mul(members),
            ..Demand::default()
        };
        let optimizer = fit.about.settings.learning.descent.optimizer;
        let plan = Plan::new(Spec::new(graph.clone(), control, Some(optimizer))?, &demand, control)?;
        if fit.data.split[2] > 0 {
            // The test share is scored last, when a refusal would cost all the training.
            reading_plan(graph, fit.members.len() + members, longest, control)?;
        }
        Ok(plan)
    }

    fn policy(fit: &SequenceModel) -> Policy<'_> {
        let settings = &fit.about.settings;
        let row_steps = settings.last_step(fit.data.steps_per_epoch).div_ceil(MOST_STEP_ROWS);
        Policy { settings, units: UNITS, row_steps, keeps_unfinished: true }
    }

    fn before_members(_: &mut SequenceModel, _: &TrainingSequences, _: &Control, _: &Workers) -> Result<()> {
        Ok(())
    }

    fn group<'a>(
        fit: &'a SequenceModel,
        prepared: &'a TrainingSequences,
        plan: &Plan,
        workers: &'a Workers,
    ) -> Result<Box<dyn Group + 'a>> {
        prepared.group(Learner::new(plan, &fit.about.settings.learning.descent)?, workers)
    }

    fn after_members(
        fit: &mut SequenceModel,
        input: Option<(&TrainingSequences, &Control, &Workers)>,
    ) -> Result<()> {
        let [.., test] = subsets(fit.about.first.seed, fit.data.split);
        let input = input.filter(|_| !test.is_empty() && !fit.members.is_empty());
        fit.data.test = None;
        fit.data.test = input
            .map(|(prepared, control, workers)| fit.score(prepared.source, &test, control, workers))
            .transpose()?;
        Ok(())
    }

    fn conflict(&self, options: &Options) -> Option<String> {
        let count = self.split.iter().fold(0, |count: usize, &part| count.saturating_add(part));
        let is_other = |scheme: &Resample| scheme.check().is_err() || scheme.sizes(count) != self.split;
        options.resample.as_ref().is_some_and(is_other).then(|| "options (`resample`)".to_owned())
    }

    /// The seed fixes the split, and with it the test share and what is learnt of the source.
    fn join(&mut self, other: &Self, is_same_seed: bool) -> Option<String> {
        let needs_one_seed = self.split[2] > 0 || self.coding != other.coding;
        match self.split == other.split {
            true => (needs_one_seed && !is_same_seed)
                .then(|| "options (`seed`, which fixes the split)".to_owned()),
            false => Some("options (`resample`)".to_owned()),
        }
    }

    fn scheme(&self) -> Result<Resample> {
        Ok(Resample::Split { proportions: self.split.map(|count| count as f64).into() })
    }

    fn widths(&self) -> Widths {
        Widths::default()
    }

    fn about(&self) -> &Self {
        self
    }

    fn write(&self, _: &mut Writer) {}

    fn read(
        about: Self,
        settings: &Settings,
        graph: &Graph,
        _: &Reader,
        _: Option<Resample>,
    ) -> Result<Self> {
        graph.check_stages(&settings.learning.network).map(|()| about)
    }

    fn is_consistent(fit: &SequenceModel) -> bool {
        fit.about.keep == Default::default() && fit.data.split.iter().all(|&count| count < usize::MAX / 4)
    }
}

/// The network asked for, or the one that suits the source, with the sizes that the source implies.
fn network_for(source: &Source, options: &Options) -> Result<Block> {
    let mut network = options.network.clone().unwrap_or(match source {
        Source::Pairs(_) => Block::Transformer(Default::default()),
        Source::Texts(_) => Block::Mlstm(Default::default()),
    });
    match (&mut network, source) {
        (Block::Transformer(transformer), Source::Pairs(pairs)) => {
            let (alphabet, largest) = (pairs.alphabet(), |end: u32| end.saturating_sub(1) as usize);
            let (kind, size) = match alphabet.vector_width {
                0 => (SourceKind::Tokens, largest(alphabet.source_ids.end)),
                width => (SourceKind::Vectors, width),
            };
            transformer.source.get_or_insert(kind);
            transformer.source_size.get_or_insert(size);
            transformer.target_size.get_or_insert(largest(alphabet.target_ids.end));
        }
        (Block::Mlstm(_), Source::Texts(_)) => {}
        (_, Source::Pairs(_)) => bail!(Option, "pairs of sequences need a transformer as their `network`"),
        (_, Source::Texts(_)) => bail!(Option, "texts need an mlstm as their `network`"),
    }
    Ok(network)
}

/// All members share one split.
fn subsets(seed: u64, split: [usize; 3]) -> [Subset; 3] {
    Subset::split(split.iter().sum(), split, MemberId { seed, index: 0 }.key(Purpose::Split, 0))
}
