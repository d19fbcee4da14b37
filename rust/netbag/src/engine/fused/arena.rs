//! The planes that a model computes in, allocated once for the largest micro-batch that it has seen.

use super::needs::{BEST_PIECE_ROWS, Planes};
use super::operations::widest_transposed;
use super::plane::PlaneShape;
use crate::Result;
use crate::engine::TILE_ROWS;
use crate::kernels::simd::lanes;
use crate::memory::{Buffer, LINE, padded_stride};
use crate::network::Graph;

/// The multiply-adds that make a part of a micro-batch worth another thread.
const LEAST_PART_WORK: usize = 1 << 19;

/// The planes of one part of a micro-batch.
#[derive(Default)]
pub struct Arena {
    pub shape: PlaneShape,
    pub values: Vec<Buffer>,
    pub gradients: Vec<Buffer>,
    pub kept: Vec<Buffer>,
    /// Which gradient planes the current backward pass has written.
    pub reached: Vec<bool>,
}

/// A micro-batch, whose rows are dealt to threads in parts of whole tiles.
#[derive(Default)]
pub struct Parts {
    arenas: Vec<Arena>,
    /// For each part, room for a dense layer's input, row by row.
    transposed: Vec<Buffer>,
    report: Buffer,
    /// The rows that an arena has room for.
    capacity: usize,
    pub threads: usize,
    /// The parts in use, and the rows in each but the last.
    pub count: usize,
    pub rows_each: usize,
}

impl Parts {
    /// Gets ready for a micro-batch of `rows`.
    pub fn prepare(
        &mut self,
        graph: &Graph,
        planes: &[Planes],
        training: bool,
        rows: usize,
        threads: usize,
    ) -> Result<()> {
        let rows_each = if threads == 1 { rows } else { rows.min(part_rows(graph, rows, threads)) }.max(1);
        let count = rows.div_ceil(rows_each).max(1);
        if rows_each > self.capacity || count > self.arenas.len() {
            let kept = if threads == self.threads { (self.capacity, self.arenas.len()) } else { (0, 0) };
            let (capacity, arenas) = (rows_each.next_multiple_of(LINE).max(kept.0), count.max(kept.1));
            *self = Self::default();
            *self = Self::with_capacity(graph, planes, training, capacity, arenas)?;
        }
        (self.threads, self.count, self.rows_each) = (threads, count, rows_each);
        for (at, Arena { shape, .. }) in self.arenas[..count].iter_mut().enumerate() {
            shape.first = at * rows_each;
            shape.rows = rows_each.min(rows - shape.first);
            shape.padded = shape.rows.next_multiple_of(lanes());
        }
        Ok(())
    }

    /// The arenas in use, their room for transposing, and the room for reports.
    #[inline]
    pub fn open(&mut self) -> (&mut [Arena], &mut [Buffer], &mut [f32]) {
        (&mut self.arenas[..self.count], &mut self.transposed[..self.count], &mut self.report)
    }

    fn with_capacity(
        graph: &Graph,
        planes: &[Planes],
        training: bool,
        capacity: usize,
        count: usize,
    ) -> Result<Self> {
        let stride = padded_stride(capacity, LINE);
        let allocate = |node: usize, pass: &str, floats: usize| {
            Buffer::zeros(floats).map_err(|error| {
                error.within(format_args!("block `{}`, {pass} pass", graph.nodes[node].block))
            })
        };
        let for_each_node = |pass: &str, features: fn(&Planes) -> usize| -> Result<Vec<Buffer>> {
            planes
                .iter()
                .enumerate()
                .map(|(node, planes)| allocate(node, pass, features(planes) * stride))
                .collect()
        };
        let arena = |_| {
            Ok(Arena {
                shape: PlaneShape { stride, ..PlaneShape::default() },
                values: for_each_node("forward", |planes| planes.value)?,
                kept: for_each_node("forward", |planes| planes.kept)?,
                gradients: for_each_node("backward", |planes| planes.gradient)?,
                reached: vec![false; planes.len()],
            })
        };
        let (widest, transposed) = widest_transposed(graph).filter(|_| training).unwrap_or_default();
        Ok(Self {
            capacity,
            arenas: (0..count).map(arena).collect::<Result<_>>()?,
            report: allocate(graph.reported[0], "forward", graph.report_width() * capacity * count)?,
            transposed: (0..count)
                .map(|_| allocate(widest, "backward", transposed * capacity))
                .collect::<Result<_>>()?,
            ..Self::default()
        })
    }
}

/// Each part reads all the weights. So with many of them parts are long, and threads share products.
fn part_rows(graph: &Graph, rows: usize, threads: usize) -> usize {
    let weights = graph.parameter_count().max(1);
    let least = if weights > LEAST_PART_WORK { BEST_PIECE_ROWS / 2 } else { LEAST_PART_WORK / weights };
    rows.div_ceil(threads).max(least).next_multiple_of(TILE_ROWS)
}
