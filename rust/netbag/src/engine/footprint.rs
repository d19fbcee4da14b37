//! What a model will take from memory, known before it is made.

/// Bytes for one node in one pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeBytes {
    pub per_row: usize,
    /// What does not shrink with the batch.
    pub fixed: usize,
}

impl NodeBytes {
    pub fn of_floats(per_row: usize) -> Self {
        Self { per_row: per_row * size_of::<f32>(), fixed: 0 }
    }

    pub fn at(self, rows: usize) -> usize {
        self.per_row.saturating_mul(rows).saturating_add(self.fixed)
    }
}

/// The parts add up to the peak.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The bytes in one slot: the weights, the gradient, a moment or the snapshot.
    pub slot: usize,
    /// What an update needs while it runs.
    pub update: usize,
    /// For each node of the graph.
    pub forward: Vec<NodeBytes>,
    pub backward: Vec<NodeBytes>,
    /// The rows in a micro-batch beyond which the engine gains nothing.
    pub best_piece_rows: usize,
    /// The fewest rows that a micro-batch can have. Others are multiples of it.
    pub least_piece_rows: usize,
}
