//! A model's five vectors of parameters, in the engine's padded layout.

use std::ops::Range;

use crate::Result;
use crate::engine::Slot;
use crate::kernels::product::Matrix;
use crate::kernels::simd::{dispatch, lanes};
use crate::kernels::update::{Step, SumOfSquares, Updating};
use crate::memory::Buffer;
use crate::network::{Graph, Layout};
use crate::optim::{Optimizer, Update};

/// Weights in any layout.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub values: &'a [f32],
    pub layout: &'a Layout,
}

impl<'a> Weights<'a> {
    #[inline]
    pub fn matrix(&self, parameter: usize) -> Matrix<'a> {
        Matrix::by_rows(self.vector(parameter), self.layout.places[parameter].1)
    }

    /// A parameter and all that follows it.
    #[inline]
    pub fn vector(&self, parameter: usize) -> &'a [f32] {
        &self.values[self.layout.places[parameter].0..]
    }
}

/// The part of a parameter that belongs to some of its node's features.
pub struct Share<'a> {
    pub parameter: usize,
    pub features: Range<usize>,
    /// The distance between features.
    pub stride: usize,
    pub gradient: &'a mut [f32],
    /// All that an update changes.
    pub updating: Option<Updating<'a>>,
}

impl Share<'_> {
    /// Updates the parameters from the stored gradient, if there is an update.
    #[inline]
    pub fn step(self) {
        if let Some(updating) = self.updating {
            dispatch(Step { updating, gradient: self.gradient });
        }
    }
}

/// The padding holds zeros in every slot, and an update leaves it so.
pub struct Parameters {
    pub layout: Layout,
    /// By [`Slot`]. The snapshot is allocated when first used, since a trainer never does.
    slots: [Buffer; 5],
}

impl Parameters {
    pub fn new(layout: Layout, optimizer: Option<Optimizer>) -> Result<Self> {
        let mut slots: [Buffer; 5] = Default::default();
        for slot in &mut slots[..optimizer.map_or(0, |optimizer| 2 + optimizer.moments())] {
            *slot = Buffer::zeros(layout.len).map_err(|error| error.within("the parameters"))?;
        }
        Ok(Self { layout, slots })
    }

    pub fn weights(&self) -> Weights<'_> {
        Weights { values: &self.slots[Slot::Weights as usize], layout: &self.layout }
    }

    /// The whole of one parameter.
    #[inline]
    pub fn whole(&mut self, graph: &Graph, parameter: usize, update: Option<&Update>) -> Share<'_> {
        let (offset, stride) = self.layout.places[parameter];
        let [weights, gradient, first, second, _] = &mut self.slots;
        let mut rest =
            [weights, gradient, first, second].map(|slot| slot.get_mut(offset..).unwrap_or_default());
        take(&mut rest, graph, parameter, stride, 0..graph.parameters[parameter].shape[0], update)
    }

    /// For each of `threads`, its share of every parameter.
    pub fn shares(&mut self, graph: &Graph, update: Option<&Update>, threads: usize) -> Vec<Vec<Share<'_>>> {
        let [weights, gradient, first, second, _] = &mut self.slots;
        let mut rest = [weights, gradient, first, second].map(|slot| &mut **slot);
        let mut shares: Vec<_> = (0..threads).map(|_| Vec::with_capacity(graph.parameters.len())).collect();
        for (parameter, &(_, stride)) in self.layout.places.iter().enumerate() {
            let count = graph.parameters[parameter].shape[0];
            let edge = |thread: usize| (count * thread / threads).next_multiple_of(lanes()).min(count);
            for (thread, shares) in shares.iter_mut().enumerate() {
                let features = edge(thread)..edge(thread + 1);
                if !features.is_empty() {
                    shares.push(take(&mut rest, graph, parameter, stride, features, update));
                }
            }
        }
        shares
    }

    pub fn gradient_norm(&self) -> f64 {
        dispatch(SumOfSquares(&self.slots[Slot::Gradient as usize])).sqrt()
    }

    pub fn take_snapshot(&mut self) -> Result<()> {
        self.allocate(Slot::Snapshot)?;
        let [weights, .., snapshot] = &mut self.slots;
        snapshot.copy_from_slice(weights);
        Ok(())
    }

    pub fn read(&mut self, graph: &Graph, slot: Slot, packed: &mut [f32]) -> Result<()> {
        self.allocate(slot)?;
        for (padded_at, packed_at, len) in rows(graph, &self.layout) {
            packed[packed_at..][..len].copy_from_slice(&self.slots[slot as usize][padded_at..][..len]);
        }
        Ok(())
    }

    pub fn write(&mut self, graph: &Graph, slot: Slot, packed: Option<&[f32]>) -> Result<()> {
        let values = &mut self.slots[slot as usize];
        // A member that diverged may have left NaN in the padding.
        values.fill(0.0);
        let Some(packed) = packed else { return Ok(()) };
        self.allocate(slot)?;
        for (padded_at, packed_at, len) in rows(graph, &self.layout) {
            self.slots[slot as usize][padded_at..][..len].copy_from_slice(&packed[packed_at..][..len]);
        }
        Ok(())
    }

    fn allocate(&mut self, slot: Slot) -> Result<()> {
        if self.slots[slot as usize].is_empty() {
            self.slots[slot as usize] = Buffer::zeros(self.layout.len)?;
        }
        Ok(())
    }
}

/// Takes a share off the front of the weights, the gradient and the moments.
#[inline]
fn take<'a>(
    rest: &mut [&'a mut [f32]; 4],
    graph: &Graph,
    parameter: usize,
    stride: usize,
    features: Range<usize>,
    update: Option<&Update>,
) -> Share<'a> {
    let described = &graph.parameters[parameter];
    let (len, stride) = match described.shape[..] {
        [count] if features.end == count => (stride - features.start, 1),
        [_] => (features.len(), 1),
        _ => (features.len() * stride, stride),
    };
    let [weights, gradient, first, second] =
        rest.each_mut().map(|rest| rest.split_off_mut(..len).unwrap_or_default());
    let updating = update.map(|update| Updating { update: update.of(described), weights, first, second });
    Share { parameter, features, stride, gradient, updating }
}

/// For each row of each parameter: where it starts when padded and when packed, and its length.
fn rows<'a>(graph: &'a Graph, layout: &'a Layout) -> impl Iterator<Item = (usize, usize, usize)> + 'a {
    let rows = graph.parameters.iter().zip(&layout.places).flat_map(|(parameter, &(offset, stride))| {
        (0..parameter.rows()).map(move |row| (offset + row * stride, parameter.columns()))
    });
    rows.scan(0, |packed_end, (padded_at, len)| {
        *packed_end += len;
        Some((padded_at, *packed_end - len, len))
    })
}
