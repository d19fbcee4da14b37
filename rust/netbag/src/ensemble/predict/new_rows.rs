//! Predicting new rows: on all threads, a bounded slab of rows at a time.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{NewRows, Strided};
use crate::config::{Control, EngineChoice, Keep, Limit, Precision};
use crate::data::{Batch, Features, Matched, Rows, Selection};
use crate::engine::{Pass, Spec};
use crate::ensemble::aggregate::Aggregator;
use crate::ensemble::query::{Answer, Asked};
use crate::ensemble::{Ensemble, Query};
use crate::job::{Job, Workers, lock};
use crate::network::Graph;
use crate::train::{Demand, Plan, Runner};
use crate::{Result, memory};

/// The encoded rows and running totals that are held at once, unless the budget allows less.
const SLAB_BYTES: usize = 8 << 20;

/// The multiply-adds of a prediction that is over in about a millisecond, and so runs on the host's thread.
const SHORT_WORK: usize = 1 << 24;

/// Reading a weight for one row takes as long as multiplying it by this many.
const LEAST_ROWS: usize = 4;

/// Kept between short predictions, where setting up would be most of the work. A clone starts without.
#[derive(Default)]
pub struct IdleWorkspace(Mutex<Option<Box<Workspace>>>);

impl Clone for IdleWorkspace {
    fn clone(&self) -> Self {
        Self::default()
    }
}

struct Workspace {
    runners: Vec<Runner>,
    slab_rows: usize,
    features: Features,
    shifts: Vec<f32>,
    totals: Vec<f64>,
}

/// Consecutive rows of a slab.
struct SlabRows<'a> {
    slab: Selection<'a>,
    rows: Range<usize>,
    repeats: bool,
}

impl Rows for SlabRows<'_> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn repeats_last_pass(&self) -> bool {
        self.repeats
    }

    fn load(&self, range: Range<usize>, batch: &mut Batch) -> Result<()> {
        self.slab.load(self.rows.start + range.start..self.rows.start + range.end, batch)
    }
}

impl Ensemble {
    /// Whether predicting this many new rows needs no pool, and no plan of its own.
    pub fn is_short(&self, rows: usize, control: &Control) -> bool {
        let work = rows.max(LEAST_ROWS).saturating_mul(self.members.len()).saturating_mul(self.graph.work());
        work < SHORT_WORK
            && self.about.keep == Keep::Members
            && control.engine != EngineChoice::Torch
            && control.precision == Precision::Float32
            && control.device.is_none()
            && control.memory_limit.is_none()
    }

    /// Frees what is kept between short predictions.
    pub fn release_workspace(&self) {
        *lock(&self.data.idle.0) = None;
    }

    /// Returns any warnings.
    pub(super) fn predict_new(
        &self,
        new: NewRows,
        asked: &Asked,
        Query { control, prepared, .. }: &Query,
        output: &mut Strided,
        job: Job,
    ) -> Result<Vec<String>> {
        new.check(self.outcome())?;
        let (matched, rows) = (self.match_new_rows(new.x, *prepared)?, new.x.rows());
        let is_short = self.is_short(rows, control) && !matches!(asked.answer, Answer::Embedding(_));
        let work = |workers: &Workers| {
            let aggregator = &Aggregator::new(self, asked);
            let prediction =
                Prediction { ensemble: self, new, matched: &matched, asked, aggregator, control, workers };
            workers.monitor.expect((rows * prediction.members().len()) as u64, 0);
            if control.device() != "cpu" || (control.engine == EngineChoice::Torch && control.stacks()) {
                return prediction.run_stacked(output).map(|()| matched.warnings());
            }
            // Whoever finds the workspace taken makes another, and never waits.
            let idle = if is_short {
                self.data.idle.0.try_lock().ok().and_then(|mut idle| idle.take())
            } else {
                None
            };
            let mut workspace = idle.map_or_else(|| prediction.workspace((!is_short).then_some(rows)), Ok)?;
            prediction.run(&mut workspace, output)?;
            if is_short && let Ok(mut idle) = self.data.idle.0.try_lock() {
                *idle = Some(workspace);
            }
            Ok(matched.warnings())
        };
        job.run_if_long(!is_short, || control.threads(), work)
    }

    /// The plan for running this ensemble's members, with `data` bytes held beside them.
    pub(in crate::ensemble) fn prediction_plan(
        &self,
        graph: Arc<Graph>,
        batch_rows: usize,
        tasks: usize,
        data: usize,
        control: &Control,
    ) -> Result<Plan> {
        let from_files = usize::from(self.about.keep != Keep::Members);
        let bookkeeping = from_files * graph.parameter_count() * size_of::<f32>();
        Plan::new(
            Spec::new(graph, control, None)?,
            &Demand { batch_rows, tasks, data, bookkeeping, ..Demand::default() },
            control,
        )
    }
}

pub(super) struct Prediction<'a> {
    pub ensemble: &'a Ensemble,
    pub new: NewRows<'a>,
    pub matched: &'a Matched<'a>,
    asked: &'a Asked,
    pub aggregator: &'a Aggregator<'a>,
    pub control: &'a Control,
    pub workers: &'a Workers<'a>,
}

impl Prediction<'_> {
    pub fn graph(&self) -> Arc<Graph> {
        match self.asked.answer {
            Answer::Embedding(_) => Arc::new(self.ensemble.graph.reporting_hidden()),
            _ => self.ensemble.graph.clone(),
        }
    }

    pub fn members(&self) -> Range<usize> {
        match self.asked.answer {
            Answer::Embedding(member) => member..member + 1,
            _ => 0..self.ensemble.members.len(),
        }
    }

    pub fn row_bytes(&self) -> usize {
        (self.ensemble.schema().cells() + 1) * size_of::<f32>() + self.aggregator.width * size_of::<f64>()
    }

    pub fn slab_rows(&self, rows: Option<usize>) -> usize {
        let slab_bytes =
            SLAB_BYTES.min(self.control.memory_limit.map_or(usize::MAX, |limit| limit.get() / 4));
        (slab_bytes / self.row_bytes()).clamp(1, rows.unwrap_or(usize::MAX).max(1))
    }

    /// A workspace for this many rows, or without them, one for any short prediction.
    fn workspace(&self, rows: Option<usize>) -> Result<Box<Workspace>> {
        let slab_rows = self.slab_rows(rows);
        // Asking the system what is free would take longer than a short prediction.
        let unlimited = Control { memory_limit: Some(Limit::INFINITE), ..Control::default() };
        let control = if rows.is_some() { self.control } else { &unlimited };
        let tasks = self.workers.threads.min(slab_rows.div_ceil(crate::engine::TILE_ROWS));
        let data = slab_rows * self.row_bytes();
        let plan =
            self.ensemble.prediction_plan(self.graph(), slab_rows.div_ceil(tasks), tasks, data, control)?;
        let runners =
            (0..plan.workers).map(|_| Runner::new(&plan.spec, plan.piece_rows)).collect::<Result<_>>()?;
        let (features, shifts, totals) = Default::default();
        Ok(Box::new(Workspace { runners, slab_rows, features, shifts, totals }))
    }

    /// Empties the totals of some rows from `first` on, and works out their shifts.
    pub fn begin_rows(&self, first: usize, totals: &mut [f64], shifts: &mut [f32]) -> Result<()> {
        totals.fill(self.aggregator.empty);
        for (row, shift) in (first..).zip(shifts) {
            *shift = self.ensemble.outcome().shift(self.new.offset, row)?;
        }
        Ok(())
    }

    pub fn finish_rows(&self, first: usize, totals: &mut [f64], output: &Mutex<&mut Strided>) {
        let output = &mut *lock(output);
        for (row, row_totals) in (first..).zip(totals.chunks_exact_mut(self.aggregator.width)) {
            output.fill_row(row, self.aggregator, row_totals);
        }
    }

    fn run(&self, workspace: &mut Workspace, output: &mut Strided) -> Result<()> {
        let Self { ensemble, new, aggregator, workers, .. } = *self;
        let Workspace { runners, slab_rows, features, shifts, totals } = workspace;
        let members = self.members();
        // Members in memory all pass over a micro-batch while it is in cache. Those in files come one at a time.
        let in_memory = ensemble.about.keep == Keep::Members;
        let together = if in_memory { members.len() } else { 1 };
        // Workers take locks for each chunk, so a chunk of light work is several micro-batches.
        let (piece_rows, share) = (runners[0].piece_rows, new.x.rows() / runners.len());
        let micro_batches =
            (SHORT_WORK / (piece_rows * together * ensemble.graph.work())).min(share / piece_rows / 4);
        let chunk_rows = piece_rows * micro_batches.max(1);
        let output = &Mutex::new(output);

        for first in (0..new.x.rows()).step_by(*slab_rows) {
            let count = (new.x.rows() - first).min(*slab_rows);
            self.matched.encode_into(features, count, |at| first + at, workers)?;
            memory::resize(shifts, count, 0.0)?;
            memory::resize(totals, count * aggregator.width, 0.0)?;
            for group in members.clone().step_by(together) {
                let loaded = (!in_memory)
                    .then(|| ensemble.weights(&ensemble.members[group], self.control))
                    .transpose()?;
                let chunks = totals
                    .chunks_mut(chunk_rows * aggregator.width)
                    .zip(shifts.chunks_mut(chunk_rows))
                    .enumerate();
                workers.deal(runners, chunks, |runner, (chunk, (totals, shifts))| {
                    let rows = chunk * chunk_rows..chunk * chunk_rows + shifts.len();
                    if group == members.start {
                        self.begin_rows(first + rows.start, totals, shifts)?;
                    }
                    let micro_batches =
                        totals.chunks_mut(piece_rows * aggregator.width).zip(shifts.chunks(piece_rows));
                    for (start, (totals, shifts)) in rows.clone().step_by(piece_rows).zip(micro_batches) {
                        let slab = Selection { schema: ensemble.schema(), features, rows: None };
                        let mut micro_batch =
                            SlabRows { slab, rows: start..start + shifts.len(), repeats: false };
                        for position in group..group + together {
                            let weights = loaded.as_ref().unwrap_or(&ensemble.members[position].weights);
                            runner.forward(
                                &micro_batch,
                                Pass::Lent(weights),
                                workers,
                                |first, reports| {
                                    let totals = &mut totals[first * aggregator.width..];
                                    self.add(position, reports, &shifts[first..], totals)
                                },
                            )?;
                            micro_batch.repeats = true;
                        }
                    }
                    if group + together == members.end {
                        self.finish_rows(first + rows.start, totals, output);
                    }
                    workers.monitor.advance((rows.len() * together) as u64);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// Adds the reports of the member at this position to their rows' totals.
    pub fn add(&self, position: usize, reports: &[f32], shifts: &[f32], totals: &mut [f64]) {
        if let Answer::Embedding(_) = self.asked.answer {
            return totals.iter_mut().zip(reports).for_each(|(slot, &unit)| *slot = unit.into());
        }
        let (anchors, width) = (&*self.ensemble.members[position].anchors, self.aggregator.width);
        self.ensemble.data.readout.each_unscaled(reports, anchors, shifts, |first, readouts| {
            self.aggregator.add(&mut totals[first * width..], position, readouts)
        });
    }
}
