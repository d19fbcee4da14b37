//! The CUDA source for one stack: constants, formulas and passes, around the files in `source/`.

use std::collections::BTreeMap;

use super::driver::Limits;
use super::layout::{self, padded, padded_size};
use super::passes::Passes;
use super::planes::Placement;
use super::{print, routines};
use crate::engine::TILE_ROWS;
use crate::engine::stack::{StackSpec, StackTraining};
use crate::error::name_of;
use crate::family::{HeldMean, Loss};
use crate::formula::Formula;
use crate::kernels;
use crate::network::Op;
use crate::optim::{Descent, Update, treatments};

const FLOAT: usize = size_of::<f32>();

/// The shared memory that the driver and `block_sum` take from each block.
const RESERVED_BYTES: usize = 1280;

pub struct Program {
    pub source: String,
    pub threads: usize,
    /// The bytes of shared memory for reporting and for training.
    pub shared_bytes: [usize; 2],
    /// The floats of device memory that a block works in.
    pub scratch: usize,
    /// Whether a gradient has to wait for further micro-batches, or for its norm.
    pub keeps_gradient: bool,
}

/// How a member's work is laid out on a multiprocessor. None of it changes a result beyond rounding.
struct Shape {
    threads: usize,
    /// The members that share a multiprocessor.
    blocks: usize,
    /// The rows of a micro-batch.
    rows: usize,
    /// The tiles of 16 features in a warp's task.
    tall: usize,
    /// The floats of shared memory that a block may have.
    shared: usize,
    /// How many of the weights and moments stay in that, from step to step.
    resident_slots: usize,
}

impl Shape {
    /// Chosen by timing the workloads on an H100.
    fn new(stack: &StackSpec, limits: Limits) -> Self {
        let (graph, training) = (&stack.spec.graph, stack.training.as_ref());
        let batch_rows = training.map_or(stack.piece_rows, |training| training.batch_rows);
        let pieces = batch_rows.div_ceil(stack.piece_rows.min(layout::MOST_ROWS));
        let rows = batch_rows.div_ceil(pieces).next_multiple_of(TILE_ROWS);
        let widest = graph.nodes.iter().map(|node| padded(node.width)).max().unwrap_or(0);
        let (threads, blocks, tall) = match widest / 16 * rows / TILE_ROWS {
            ..=4 => (128, 4, 1),
            5..=16 => (256, 2, 1),
            _ => (512, 1, 2),
        };
        let shared = (limits.shared_bytes / blocks - RESERVED_BYTES) / FLOAT;
        let slots = training.map_or(0, |training| 1 + training.descent.optimizer.moments());
        let resident_slots = if 2 * slots * layout::length(graph) <= shared { slots } else { 0 };
        Self { threads, blocks, rows, tall, shared, resident_slots }
    }
}

impl Program {
    pub fn new(stack: &StackSpec, limits: Limits) -> Self {
        let (graph, training) = (&stack.spec.graph, stack.training.as_ref());
        let mut passes = Vec::from_iter(
            [false, true]
                .into_iter()
                .take(1 + training.iter().len())
                .map(|trains| Passes::new(&stack.spec, trains)),
        );
        let methods = Vec::from_iter(passes.iter_mut().map(Passes::methods));
        let shape = Shape::new(stack, limits);
        let (parameters, rows) = (layout::length(graph), shape.rows);
        let resident = shape.resident_slots * parameters;
        let place =
            |at: usize, first| passes[at].planes.place(methods[at].clone(), rows, first..shape.shared);
        let (reporting, learning) =
            (place(0, 0), training.map_or_else(Placement::default, |_| place(1, resident)));

        let is_split = training.is_some_and(|training| training.batch_rows > rows);
        let keeps_gradient =
            is_split || training.is_some_and(|training| training.descent.gradient_clip.is_some());
        let whole_rows = training
            .filter(|training| is_split && training.held_mean.is_some())
            .map_or(0, |training| training.batch_rows.next_multiple_of(TILE_ROWS));
        let scratch = reporting.scratch.max(learning.scratch) + 2 * padded(graph.outputs()) * whole_rows;
        let mut source = constants(&[
            ("THREADS", shape.threads),
            ("BLOCKS", shape.blocks),
            ("ROWS", rows),
            ("TALL", shape.tall),
            ("RESIDENT_SLOTS", shape.resident_slots),
            ("PARAMETERS", parameters),
            ("SCRATCH", scratch),
            ("WHOLE_ROWS", whole_rows),
            ("KEEPS_GRADIENT", keeps_gradient.into()),
            ("CELLS", stack.cells),
            ("PLAIN_INPUTS", stack.inputs.iter().filter(|input| input.level.is_none()).count()),
            ("OUTPUTS", graph.outputs()),
            ("REPORT_WIDTH", graph.report_width()),
            ("TREATMENTS", treatments(&graph.parameters).len()),
        ]);
        source += &format!("#define TRAINS {}\n", training.iter().len());
        source += &print::hashes();
        source += concat!(include_str!("source/functions.cuh"), include_str!("source/planes.cuh"));
        source += &activations(stack);
        source += &training.map_or(String::new(), learning_rules);
        source += include_str!("source/dense.cuh");
        for ((name, placement), passes) in
            [("Reporting", &reporting), ("Training", &learning)].into_iter().zip(&passes)
        {
            let (functions, methods) = routines::share(name, &placement.code);
            source +=
                &format!("{}{functions}struct {name} {{\nfloat *scratch;\n{methods}}};\n", passes.tables);
        }
        if let Some(passes) = passes.get(1) {
            let each = graph.parameters.iter().enumerate();
            let each = each.map(|(at, parameter)| {
                format!(
                    "learner.apply({}, {});\n",
                    passes.parameter(at).replace('`', ""),
                    padded_size(parameter)
                )
            });
            source += &format!(
                "DEVICE void update_all(const Learner &learner) {{\n{}}}\n",
                String::from_iter(each)
            );
        }
        source += include_str!("source/kernels.cuh");
        let shared_bytes = [reporting.shared * FLOAT, learning.shared * FLOAT];
        Self { source, threads: shape.threads, shared_bytes, scratch, keeps_gradient }
    }
}

fn constants(named: &[(&str, usize)]) -> String {
    named.iter().map(|(name, value)| format!("constexpr int {name} = {value};\n")).collect()
}

fn activations(stack: &StackSpec) -> String {
    let used = stack.spec.graph.nodes.iter().filter_map(|node| match node.op {
        Op::Pointwise { activation, .. } => Some((name_of(&activation), activation)),
        _ => None,
    });
    let functor = |(name, activation)| {
        let function = print::formula(&kernels::recorded_activation(activation), "float");
        format!("struct activation_{name} {{ DEVICE void operator(){function}}};\n")
    };
    BTreeMap::from_iter(used).into_iter().map(functor).collect()
}

/// The update and the loss.
fn learning_rules(training: &StackTraining) -> String {
    let (descent, held, unused) =
        (&training.descent, training.held_mean.as_ref(), Formula::record(0, |_| Vec::new()));
    let loss = if let Loss::Formula(formula) = &training.loss { formula } else { &unused };
    let mut source = constants(&[
        ("FACTORS", Update::FACTORS),
        ("MOMENTS", descent.optimizer.moments()),
        ("CLIPS", descent.gradient_clip.is_some().into()),
        ("TARGETS", training.targets),
        ("IS_SOFTMAX", (training.loss == Loss::Softmax).into()),
        ("HOLDS_MEAN", held.is_some().into()),
        ("HELD_OUTPUT", held.map_or(0, |held| held.output)),
    ]);
    let clip = descent.gradient_clip.unwrap_or(0.0);
    for (name, value) in
        [("CLIP", clip), ("CLIP_EPSILON", Descent::CLIP_EPSILON), ("LEAST_DIVISOR", HeldMean::LEAST_DIVISOR)]
    {
        source += &format!("#define {name} {}\n", print::double(value));
    }
    source += &format!(
        "DEVICE void update_rule{}",
        print::formula(&descent.update(1, 1.0, 1.0).recorded(), "float")
    );
    source += &format!("DEVICE void loss_formula{}", print::formula(loss, "double"));
    source += &format!(
        "DEVICE void held_statistic{}",
        print::formula(held.map_or(&unused, |held| &held.statistic), "double")
    );
    source + include_str!("source/update.cuh") + include_str!("source/loss.cuh")
}
