//! One predictor's effect as a linear combination of probes, where a probe is the weighted mean prediction
//! over some rows with that predictor altered.

use super::Method;
use crate::{Result, memory, stats};

/// A slope is a central difference over this many standard deviations each way, or interquartile ranges if less.
const SLOPE_STEP: f64 = 0.05;

#[derive(Clone, Copy)]
pub enum Change {
    To(f64),
    /// A step that stops at this least and this greatest value.
    By(f64, (f64, f64)),
}

pub struct Probe {
    pub rows: Vec<u32>,
    /// The total case weight of the rows.
    pub weight: f64,
    pub change: Change,
}

/// A point of an effect: where it stands, and its coefficient for each probe.
pub struct Point {
    pub value: Option<f64>,
    pub category: Option<String>,
    pub coefficients: Vec<(usize, f64)>,
}

#[derive(Default)]
pub struct Design {
    pub predictor: usize,
    /// Its value in each row of the sample, with that row's case weight.
    pub values: Vec<(f64, f64)>,
    pub probes: Vec<Probe>,
    pub points: Vec<Point>,
}

impl Design {
    /// Adds a probe of the rows whose value is `wanted`, and returns its position.
    fn probe(&mut self, wanted: impl Fn(f64) -> bool, change: Change) -> Result<usize> {
        let mut rows = memory::with_capacity(self.values_where(&wanted).count())?;
        rows.extend((0..self.values.len() as u32).filter(|&row| wanted(self.values[row as usize].0)));
        self.probes.push(Probe { rows, weight: self.weight_where(wanted), change });
        Ok(self.probes.len() - 1)
    }

    fn values_where(&self, wanted: impl Fn(f64) -> bool) -> impl Iterator<Item = (f64, f64)> {
        self.values.iter().copied().filter(move |pair| wanted(pair.0))
    }

    fn weight_where(&self, wanted: impl Fn(f64) -> bool) -> f64 {
        self.values_where(wanted).map(|pair| pair.1).sum()
    }

    /// Levels have no order, so their accumulated effects are their partial dependence, centred.
    pub fn for_factor(&mut self, labels: Vec<String>, method: Method) -> Result<()> {
        let present = self.weight_where(|value| !value.is_nan()).max(f64::MIN_POSITIVE);
        let share = |level: usize| self.weight_where(|value| value == level as f64) / present;
        let baseline: Vec<_> = match method {
            Method::Pdp => Vec::new(),
            Method::Ale => (0..labels.len()).map(|level| (level, -share(level))).collect(),
            Method::Ame => vec![(0, -1.0)],
        };
        for (level, label) in labels.into_iter().enumerate() {
            let probe = self.probe(|_| true, Change::To(level as f64))?;
            if method != Method::Ame || level > 0 {
                let coefficients = [&[(probe, 1.0)], baseline.as_slice()].concat();
                self.points.push(Point { value: None, category: Some(label), coefficients });
            }
        }
        Ok(())
    }

    pub fn for_numeric(&mut self, method: Method, grid_size: usize) -> Result<()> {
        let mut sorted = memory::collect(self.values_where(|value| !value.is_nan()))?;
        sorted.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        let mut grid = memory::collect(sorted.iter().map(|pair| pair.0))?;
        grid.dedup();
        let two_valued = grid.len() == 2;
        if let [.., last] = grid[..]
            && grid.len() > grid_size
        {
            let levels = (0..grid_size - 1).map(|at| at as f64 / (grid_size - 1) as f64);
            grid = levels.map(|level| stats::weighted_quantile(&sorted, level)).chain([last]).collect();
            grid.dedup();
        }
        match (method, grid.as_slice()) {
            (Method::Pdp, _) => {
                for &value in &grid {
                    let probe = self.probe(|_| true, Change::To(value))?;
                    self.add_point(Some(value), vec![(probe, 1.0)]);
                }
            }
            (_, [] | [_]) => {}
            (Method::Ame, _) => {
                // A predictor with two values has no slope between them but the step from one to the other.
                let [lower, upper] = [0.25, 0.75].map(|level| stats::weighted_quantile(&sorted, level));
                let deviation = stats::moments(sorted.iter().copied()).1;
                let step = SLOPE_STEP * if upper > lower { deviation.min(upper - lower) } else { deviation };
                // Beyond the data a network may level off, which would flatten the slope at the ends.
                let ends = (grid[0], grid[grid.len() - 1]);
                let span = |&(value, weight): &(f64, f64)| {
                    (step.min(value - ends.0) + step.min(ends.1 - value), weight)
                };
                let (changes, run) = match two_valued {
                    true => ([Change::To(grid[0]), Change::To(grid[1])], grid[1] - grid[0]),
                    false => (
                        [Change::By(-step, ends), Change::By(step, ends)],
                        stats::weighted_mean(sorted.iter().map(span)),
                    ),
                };
                let [below, above] = changes.map(|change| self.probe(|value| !value.is_nan(), change));
                self.add_point(None, vec![(below?, -run.recip()), (above?, run.recip())]);
            }
            (Method::Ale, _) => self.accumulate_along(&grid)?,
        }
        Ok(())
    }

    fn add_point(&mut self, value: Option<f64>, coefficients: Vec<(usize, f64)>) {
        self.points.push(Point { value, category: None, coefficients });
    }

    fn accumulate_along(&mut self, grid: &[f64]) -> Result<()> {
        let total = self.weight_where(|value| !value.is_nan());
        // For each bin: its two probes, and the share of its rise that the mean effect holds.
        let (mut bins, mut beyond) = (Vec::new(), total);
        for (bin, edges) in grid.windows(2).enumerate() {
            let inside = |value| value <= edges[1] && (value > edges[0] || bin == 0);
            // A row on an edge has all or none of the rise, and a row between has a part.
            let climbed: f64 = self
                .values_where(inside)
                .map(|(value, weight)| weight * (value - edges[0]) / (edges[1] - edges[0]))
                .sum();
            beyond -= self.weight_where(inside);
            let probes =
                [self.probe(inside, Change::To(edges[0]))?, self.probe(inside, Change::To(edges[1]))?];
            bins.push((probes, (beyond + climbed) / total));
        }
        for (edge, &value) in grid.iter().enumerate() {
            let coefficients = bins.iter().enumerate().flat_map(|(bin, &([below, above], in_mean))| {
                let coefficient = f64::from(bin < edge) - in_mean;
                [(below, -coefficient), (above, coefficient)]
            });
            self.add_point(Some(value), coefficients.collect());
        }
        Ok(())
    }
}
