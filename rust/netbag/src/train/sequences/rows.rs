//! A source's examples and texts, as the rows that a network reads.

use serde::{Deserialize, Serialize};

use crate::data::sequences::{BOUNDARY, Example, Pairs, Source, Subset, Texts};
use crate::network::Graph;
use crate::network::sequence::Reads;
use crate::{Result, memory, stats};

/// Vectors are standardised by the positions of at most this many examples.
const SCALING_EXAMPLES: usize = 256;

/// Items are sorted by length this many at a time, and then read in groups.
const SORTED_ITEMS: usize = 2048;
const GROUP_ITEMS: usize = 64;

#[derive(Default)]
pub struct Row {
    pub source_length: usize,
    pub ids: Vec<u32>,
    pub vectors: Vec<f32>,
    /// All but the last are inputs, and all but the first are targets.
    pub tokens: Vec<u32>,
}

impl Row {
    pub fn of_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self { tokens: memory::collect(bytes.iter().copied().map(u32::from))?, ..Self::default() })
    }

    pub fn inputs(&self) -> usize {
        self.tokens.len() - 1
    }

    /// Its share of a micro-batch.
    pub fn positions(&self) -> usize {
        self.source_length.max(self.inputs())
    }
}

/// What is known of the pairs that a network learns from. The default leaves them as they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coding {
    /// The mean and the deviation of each feature of a source's vectors.
    scaling: Vec<(f64, f64)>,
    /// Nothing below it is generated, so that a host that counts from 1 never gets a 0.
    pub(super) least_target: Option<u32>,
    pub(super) longest_target: usize,
}

impl Coding {
    pub fn learn(source: &Source, training: &Subset) -> Result<Self> {
        let Source::Pairs(pairs) = source else { return Ok(Self::default()) };
        let width = pairs.alphabet().vector_width;
        let mut moments = vec![Vec::new(); width];
        for at in (0..training.len().min(SCALING_EXAMPLES)).filter(|_| width > 0) {
            let vectors = pairs.read(training.get(at))?.vectors;
            for (feature, moments) in moments.iter_mut().enumerate() {
                let values = vectors[feature..].iter().step_by(width).map(|&value| (value.into(), 1.0));
                moments.push((stats::moments(values), (vectors.len() / width) as f64));
            }
        }
        // An example's values have the moments of two points, a deviation to each side of their mean.
        let pooled = |examples: &Vec<((f64, f64), f64)>| {
            let points = examples.iter().flat_map(|&((mean, sd), n)| [(mean - sd, n), (mean + sd, n)]);
            let (mean, deviation) = stats::moments(points);
            (mean, if stats::is_rounding(mean, deviation) { 1.0 } else { deviation })
        };
        let mut coding = Self { scaling: moments.iter().map(pooled).collect(), ..Self::default() };
        coding.note_targets(source);
        Ok(coding)
    }

    /// Remembers, for generating, what the targets that are learnt from are like.
    pub fn note_targets(&mut self, source: &Source) {
        let Source::Pairs(pairs) = source else { return };
        self.least_target = pairs.alphabet().target_ids.clone().take(1).chain(self.least_target).min();
        self.longest_target =
            (0..pairs.count()).map(|at| pairs.lengths(at)[1]).fold(self.longest_target, usize::max);
    }

    pub(super) fn row(&self, pairs: &Pairs, example: usize, boundary: u32) -> Result<Row> {
        let Example { ids, mut vectors, target } = pairs.read(example)?;
        for (value, (mean, deviation)) in vectors.iter_mut().zip(self.scaling.iter().cycle()) {
            *value = ((f64::from(*value) - mean) / deviation) as f32;
        }
        let tokens = memory::collect([boundary].into_iter().chain(target).chain([boundary]))?;
        Ok(Row { source_length: pairs.lengths(example)[0], ids, vectors, tokens })
    }
}

/// Checks that the network can read the source, and returns the most positions that one of its rows takes.
pub fn longest(source: &Source, graph: &Graph) -> Result<usize> {
    let (too_long, skipped) = (source.too_long(), source.skipped());
    ensure!(source.count() + too_long + skipped > 0, Data, "the source is empty");
    ensure!(
        source.count() > 0,
        Data,
        "the source is empty: {too_long} examples were over `max_length`, and {skipped} lines were skipped"
    );
    let (pairs, reads) = match (source, graph.reads()) {
        (Source::Texts(_), Some(Reads::Texts { window, .. })) => return Ok(window),
        (_, None) => bail!(Argument, "this network reads a table, not sequences"),
        (Source::Texts(_), _) => bail!(Data, "a transformer reads pairs of sequences, not texts"),
        (_, Some(Reads::Texts { .. })) => bail!(Data, "an mlstm reads texts, not pairs of sequences"),
        (Source::Pairs(pairs), Some(reads)) => (pairs, reads),
    };
    let kind = |width| if width == 0 { "token ids".to_owned() } else { format!("vectors of length {width}") };
    let (theirs, ours) = (kind(pairs.alphabet().vector_width), kind(graph.inputs()));
    ensure!(
        theirs == ours,
        Data,
        "the network reads {ours}, but the sources are {theirs}: see its `source` and `source_size`"
    );
    let largest =
        [if let Reads::Tokens { largest } = reads { largest as u32 } else { 0 }, graph.boundary() - 1];
    let ends = [pairs.alphabet().source_ids.end, pairs.alphabet().target_ids.end];
    for side in (0..2).filter(|&side| ends[side] > largest[side] + 1) {
        for at in 0..pairs.count() {
            let (Example { ids, target, .. }, name) = (pairs.read(at)?, ["source", "target"][side]);
            if let Some(id) = [ids, target][side].iter().find(|&&id| id > largest[side]) {
                bail!(
                    Data,
                    "the {name} of example {} has the id {id}, but the network's `{name}_size` is {}",
                    at + 1,
                    largest[side]
                );
            }
        }
    }
    let positions =
        (0..pairs.count()).map(|at| pairs.lengths(at)).map(|[source, target]| source.max(target + 1));
    Ok(positions.max().unwrap_or(1))
}

/// Hands `work` the subset's items a group at a time, with like lengths together and the longest first.
pub(super) fn each_group(
    source: &Source,
    subset: &Subset,
    mut work: impl FnMut(&[usize]) -> Result<()>,
) -> Result<()> {
    let length = |item| match source {
        Source::Pairs(pairs) => Ok(pairs.lengths(item).into_iter().fold(0, usize::max)),
        Source::Texts(texts) => texts.len(item),
    };
    for start in (0..subset.len()).step_by(SORTED_ITEMS) {
        let items = (start..subset.len().min(start + SORTED_ITEMS)).map(|at| subset.get(at));
        let mut items = memory::try_collect(items.map(|item| Ok((length(item)?, item))))?;
        items.sort_by_key(|&(length, _)| std::cmp::Reverse(length));
        for group in items.chunks(GROUP_ITEMS) {
            work(&Vec::from_iter(group.iter().map(|&(_, item)| item)))?;
        }
    }
    Ok(())
}

/// Hands `work` a group's texts side by side, a window at a time. Texts that have ended fall away from the
/// end. With `to_the_end`, a text's last target is the boundary, and otherwise its last byte.
pub(super) fn each_window(
    texts: &Texts,
    group: &[usize],
    window: usize,
    to_the_end: bool,
    mut work: impl FnMut(&[Row]) -> Result<()>,
) -> Result<()> {
    let lengths = memory::try_collect(group.iter().map(|&text| texts.len(text)))?;
    let inputs = |length: usize| length + usize::from(to_the_end);
    for start in (0..inputs(lengths[0])).step_by(window) {
        let running = group.iter().zip(&lengths).take_while(|&(_, &length)| inputs(length) > start);
        let rows = running.map(|(&text, &length)| {
            // Token i is byte i - 1, between two boundaries.
            let (first, last) = (start.max(1), inputs(length).min(start + window));
            let mut tokens = memory::filled(last + 1 - start, BOUNDARY)?;
            texts.read(text, first - 1, &mut tokens[first - start..last.min(length) + 1 - start])?;
            Row::of_bytes(&tokens)
        });
        work(&rows.collect::<Result<Vec<_>>>()?)?;
    }
    Ok(())
}
