//! Out-of-bag permutation importance.

mod cut;

use serde::{Deserialize, Serialize};

use self::cut::{Cut, Swapped};
use super::Ensemble;
use super::explain::Altered;
use super::prepare::Prepared;
use super::query::check_level;
use crate::config::Control;
use crate::data::{Dataset, Rows, Selection};
use crate::engine::Pass;
use crate::job::{Job, Workers};
use crate::rng::Purpose;
use crate::stats::{Band, Bands};
use crate::train::{Member, Runner};
use crate::{Result, memory};

/// The rows whose features a cut network holds at once.
const CUT_ROWS: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VariableGroup {
    pub name: String,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImportanceQuery {
    /// Predictors that are permuted together. The default is each predictor alone.
    pub groups: Option<Vec<VariableGroup>>,
    pub level: Option<f64>,
    pub control: Control,
}

/// The rise in a member's out-of-bag loss when a variable is permuted, across members.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Importance {
    pub variable: String,
    #[serde(flatten)]
    pub band: Band,
}

impl Ensemble {
    /// `data` must be the training data. The most important variable comes first.
    pub fn importance(&self, data: &Dataset, query: &ImportanceQuery, job: Job) -> Result<Vec<Importance>> {
        query.control.check()?;
        self.require_honest_out_of_bag()?;
        let (level, schema) = (check_level(query.level)?, self.schema());
        ensure!(
            self.data.about.metrics.rows > 0,
            Option,
            "importance needs out-of-bag rows, and this fit's `resample` left none"
        );
        let groups: Vec<(&String, Vec<usize>)> = match &query.groups {
            Some(groups) => groups
                .iter()
                .map(|group| Ok((&group.name, self.predictors_named(&group.columns)?)))
                .collect::<Result<_>>()?,
            None => schema
                .predictors()
                .iter()
                .enumerate()
                .map(|(at, predictor)| (&predictor.name, vec![at]))
                .collect(),
        };
        ensure!(
            !groups.is_empty() && groups.iter().all(|group| !group.1.is_empty()),
            Option,
            "`groups` must each have a column, and there must be one"
        );
        job.run(query.control.threads(), |workers| {
            let (prepared, members) = (&Prepared::again(self, data, workers)?, self.members.len());
            let cut = Cut::of(&self.graph, schema);
            let graphs = cut.as_ref().map_or(vec![&self.graph], |cut| vec![&cut.tail, &cut.head]);
            let reports =
                cut.as_ref().map_or(0, |cut| 2 * CUT_ROWS * cut.head.report_width() * workers.threads);
            let held =
                prepared.bytes() + reports * size_of::<f32>() + members * groups.len() * size_of::<f64>();
            let runners = &mut self.runners(
                &graphs,
                CUT_ROWS * workers.threads.div_ceil(members),
                held,
                &query.control,
            )?;
            workers.monitor.expect(members as u64, members as u64);
            let rises = self.ask_each_member(
                groups.len(),
                runners,
                &query.control,
                workers,
                |runners, member, weights, rises| {
                    let trial = Trial { ensemble: self, prepared, member, weights, workers };
                    trial.add_rises(cut.as_ref(), runners, groups.iter().map(|group| &*group.1), rises)?;
                    workers.monitor.member_finished();
                    Ok(())
                },
            )?;
            let bands = Bands::new(level, members);
            let importance = |(at, group): (usize, &(&String, _))| {
                // A member without out-of-bag rows has no say.
                let rises =
                    rises.iter().skip(at).step_by(groups.len()).copied().filter(|rise| !rise.is_nan());
                Importance { variable: group.0.clone(), band: bands.of(rises) }
            };
            let mut ranked: Vec<_> = groups.iter().enumerate().map(importance).collect();
            ranked.sort_by(|left, right| right.band.estimate.total_cmp(&left.band.estimate));
            Ok(ranked)
        })
    }
}

/// One member on its out-of-bag rows.
struct Trial<'a> {
    ensemble: &'a Ensemble,
    prepared: &'a Prepared,
    member: &'a Member,
    weights: &'a [f32],
    workers: &'a Workers<'a>,
}

impl Trial<'_> {
    fn add_rises<'g>(
        &self,
        cut: Option<&Cut>,
        runners: &mut [Runner],
        groups: impl Iterator<Item = &'g [usize]> + Clone,
        rises: &mut [f64],
    ) -> Result<()> {
        let Self { ensemble, prepared: Prepared { usable, features, .. }, member, weights, workers } = *self;
        let (schema, rows) = (ensemble.schema(), &*member.oob_rows);
        // One permutation serves every group, so that a group's result does not depend on the others.
        let mut donors = memory::collect(rows.iter().copied())?;
        member.id.stream(Purpose::Permutation, 0).shuffle(&mut donors);
        let (mut own, mut theirs) = (Vec::new(), Vec::new());
        let at_once = if cut.is_some() { CUT_ROWS } else { usize::MAX };
        for (rows, donors) in rows.chunks(at_once).zip(donors.chunks(at_once)) {
            for (rows, reports) in
                [(rows, &mut own), (donors, &mut theirs)].into_iter().filter(|_| cut.is_some())
            {
                runners[1].collect(
                    &Selection { schema, features, rows: Some(rows) },
                    Pass::Lent(weights),
                    workers,
                    reports,
                )?;
            }
            let mut loss_permuting = |predictors: &[usize]| {
                if let Some(cut) = cut {
                    return self.loss(
                        &mut runners[0],
                        &Swapped { cut, weights, predictors, own: &own, donors: &theirs },
                        rows,
                    );
                }
                let cells: Vec<_> =
                    predictors.iter().flat_map(|&predictor| schema.cells_of(predictor)).collect();
                let alter = |at: usize, own: &mut [f32]| {
                    cells.iter().for_each(|&cell| own[cell] = features.row(donors[at] as usize)[cell])
                };
                self.loss(&mut runners[0], &Altered { schema, features, rows, alter }, rows)
            };
            let baseline = loss_permuting(&[])?;
            for (group, rise) in groups.clone().zip(&mut *rises) {
                *rise += loss_permuting(group)? - baseline;
            }
        }
        let total: f64 = rows.iter().map(|&row| usable.weights[row as usize]).sum();
        rises.iter_mut().for_each(|rise| *rise /= total);
        Ok(())
    }

    /// The weighted sum of losses of `inputs`, which stand for these usable rows.
    fn loss(&self, runner: &mut Runner, inputs: &dyn Rows, rows: &[u32]) -> Result<f64> {
        let (readout, Prepared { usable, targets, .. }) = (&self.ensemble.data.readout, self.prepared);
        let (anchors, mut unused, mut sum) = (&*self.member.anchors, vec![0.0; readout.outputs], 0.0);
        runner.forward(inputs, Pass::Lent(self.weights), self.workers, |first, reports| {
            for (report, &row) in reports.chunks_exact(readout.report_width()).zip(&rows[first..]) {
                let row = row as usize;
                sum += usable.weights[row]
                    * readout.loss(report, anchors, targets.row(row), targets.shifts[row], &mut unused);
            }
        })?;
        Ok(sum)
    }
}
