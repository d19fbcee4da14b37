//! Fitting a job to its budget before it runs, since Linux kills a process rather than refuse it memory.

use serde::Serialize;

use crate::Result;
use crate::config::{Control, Limit};
use crate::engine::{Engine, Footprint, NodeBytes, Spec, TILE_ROWS};
use crate::memory::describe;
use crate::network::sequence::Reads;

/// What a job would like.
#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub batch_rows: usize,
    /// What cannot be split: the positions of the longest sequence.
    pub least_piece_rows: usize,
    /// Whether splitting costs a second forward pass, because the loss needs the whole batch.
    pub prefers_whole_batch: bool,
    /// The most networks that are worth running at once.
    pub tasks: usize,
    /// Whether they are members that may be stacked.
    pub stackable: bool,
    /// The rows that a member is validated on.
    pub scored_rows: usize,
    /// The networks that a worker holds beside its first, to mix their results.
    pub companions: usize,
    pub snapshot: bool,
    /// Bytes held once: the encoded data.
    pub data: usize,
    /// The rows of a table, for each of which a stacked member has a weight and a place in its shuffle.
    pub rows: usize,
    /// Bytes that each worker holds beside its network: its rows and their results.
    pub bookkeeping: usize,
    /// Bytes of the finished ensemble.
    pub results: usize,
}

/// One line of a plan, summed over the workers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Item {
    /// "parameters", "gradients", "optimizer", "snapshot", "data", "stacked data", "results", "forward" or "backward".
    pub part: &'static str,
    /// The block, for a forward or backward pass.
    pub block: Option<String>,
    pub bytes: usize,
    /// The part of `bytes` that does not shrink with the batch.
    pub fixed_bytes: usize,
}

impl Item {
    fn is_of_the_networks(&self) -> bool {
        !matches!(self.part, "data" | "results")
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    #[serde(skip)]
    pub spec: Spec,
    pub engine: Engine,
    pub memory_limit: usize,
    /// On CUDA, the limit for the networks, while `memory_limit` is for the data and the results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_limit: Option<usize>,
    pub peak_bytes: usize,
    pub workers: usize,
    /// The members that each worker trains as one.
    pub stack: usize,
    pub batch_rows: usize,
    pub piece_rows: usize,
    /// Whether activations are recomputed block by block.
    pub recompute: bool,
    pub items: Vec<Item>,
}

/// A whole batch that needs no more than this many times the engine's best micro-batch is left whole on request.
const WHOLE_BATCH_SLACK: usize = 8;

/// The share of a device's free memory that is planned for. libtorch's cache and cuBLAS need the rest.
const DEVICE_SHARE: f64 = 0.8;

/// Enough to fill any device several times.
const MOST_STACKED: usize = 4096;
/// The queues that the driver keeps apart.
const MOST_STREAMS: usize = 8;
const STACKED_ROW_BYTES: usize = 32;
/// A device is taken to be full once a stack has this many parameters, or numbers in its widest layer.
const FULL_PARAMETERS: usize = 1 << 24;
const FULL_LAYER: usize = 1 << 22;

/// The plan's memory limit and device limit.
type Limits = (usize, Option<usize>);

impl Plan {
    pub fn new(spec: Spec, demand: &Demand, control: &Control) -> Result<Self> {
        let device_bytes = spec.free_device_bytes()?;
        Self::with_device(spec, demand, control, device_bytes)
    }

    /// Gives up stacked members first, then rows per micro-batch, then workers, and then keeping activations.
    /// `device_bytes` is what a CUDA device has free.
    pub fn with_device(
        spec: Spec,
        demand: &Demand,
        control: &Control,
        device_bytes: Option<usize>,
    ) -> Result<Self> {
        let (threads, asked) = (control.threads(), control.memory_limit.map_or(usize::MAX, Limit::get));
        let device_limit = device_bytes.map(|free| asked.min((free as f64 * DEVICE_SHARE) as usize));
        let (limits, trains) = ((control.memory_limit(), device_limit), spec.optimizer.is_some());
        ensure!(
            demand.stackable || !trains || !control.stacks(),
            Option,
            "`stack` applies to an ensemble on a table, and has no effect here"
        );
        let most_workers = match (trains, spec.is_on_cpu(), spec.engine) {
            (false, ..) if demand.stackable => 1,
            // Each has a stream, so that the device works for the others while it scores and shuffles.
            (true, false, Engine::Fused) => threads.min(MOST_STREAMS),
            // libtorch's workers would share a stream, and wait for each other's kernels.
            (true, false, Engine::Torch) => 1,
            _ => threads,
        };
        let most_workers = most_workers.min(demand.tasks).max(1);
        let can_recompute = spec.engine == Engine::Torch && trains;
        let stacked =
            stack_choices(&spec, demand, control, most_workers).map(|stack| (false, most_workers, stack));
        let single = [false, true]
            .into_iter()
            .filter(|&recompute| can_recompute || !recompute)
            .flat_map(|recompute| (1..=most_workers).rev().map(move |workers| (recompute, workers, 1)));
        let mut leanest: Option<Self> = None;
        for (recompute, workers, stack) in stacked.chain(single) {
            let spec = Spec { recompute, stack, threads: threads / workers, ..spec.clone() };
            let footprint = spec.footprint();
            for piece_rows in micro_batch_choices(&spec, &footprint, demand, control)? {
                let plan = Self::of(spec.clone(), &footprint, demand, workers, piece_rows, limits);
                if plan.excess().is_none() {
                    return Ok(plan);
                }
                leanest = leanest.filter(|leanest| leanest.peak_bytes <= plan.peak_bytes).or(Some(plan));
            }
        }
        Err(leanest.expect("there is always a choice").refusal())
    }

    fn of(
        spec: Spec,
        footprint: &Footprint,
        demand: &Demand,
        workers: usize,
        piece_rows: usize,
        (memory_limit, device_limit): Limits,
    ) -> Self {
        let fixed = |part, bytes: usize| Item { part, block: None, bytes, fixed_bytes: bytes };
        let each = |bytes: usize| bytes.saturating_mul(workers * spec.stack * (1 + demand.companions));
        let slots = |count: usize| each(footprint.slot.saturating_mul(count));
        let trains = usize::from(spec.optimizer.is_some());
        let moments = spec.optimizer.map_or(0, |optimizer| optimizer.moments());
        let mut items = vec![
            fixed("parameters", slots(trains)),
            fixed("gradients", slots(trains)),
            fixed("optimizer", slots(moments).saturating_add(each(footprint.update))),
            fixed("snapshot", slots(usize::from(demand.snapshot))),
            fixed("data", demand.data.saturating_add(each(demand.bookkeeping))),
            fixed("results", demand.results),
        ];
        // A stack has its own copy of the data, and for each member an epoch's rows with their weights and targets.
        if spec.is_stacked() && demand.stackable {
            items.push(fixed("stacked data", demand.data * workers + each(STACKED_ROW_BYTES * demand.rows)));
        }
        for (part, nodes) in [("forward", &footprint.forward), ("backward", &footprint.backward)] {
            let nodes: Vec<(&String, &NodeBytes)> =
                spec.graph.nodes.iter().map(|node| &node.block).zip(nodes).collect();
            for block in nodes.chunk_by(|left, right| left.0 == right.0) {
                let at = |rows| {
                    each(block.iter().fold(0, |bytes: usize, node| bytes.saturating_add(node.1.at(rows))))
                };
                items.push(Item {
                    part,
                    block: Some(block[0].0.clone()),
                    bytes: at(piece_rows),
                    fixed_bytes: at(0),
                });
            }
        }
        let (engine, recompute, stack, batch_rows) =
            (spec.engine, spec.recompute, spec.stack, demand.batch_rows);
        let peak_bytes = total(&items);
        Self {
            spec,
            engine,
            memory_limit,
            device_limit,
            peak_bytes,
            workers,
            stack,
            batch_rows,
            piece_rows,
            recompute,
            items,
        }
    }

    /// The items that together pass their limit, if any do, with that limit and whether it is the device's.
    fn excess(&self) -> Option<(Vec<&Item>, usize, bool)> {
        let (on_device, on_host) =
            self.items.iter().partition(|item| self.device_limit.is_some() && item.is_of_the_networks());
        [(on_host, self.memory_limit, false), (on_device, self.device_limit.unwrap_or(0), true)]
            .into_iter()
            .find(|(items, limit, _): &(Vec<_>, _, _)| total(items.iter().copied()) > *limit)
    }

    fn refusal(&self) -> crate::Error {
        let (items, limit, on_device) = self.excess().expect("only a plan that does not fit is refused");
        let largest = items.iter().max_by_key(|item| item.bytes).expect("some item takes the bytes");
        let coupling = self.spec.graph.coupling_node().filter(|_| self.spec.optimizer.is_some());
        let (cause, remedy) = match (largest.part, &largest.block, coupling) {
            (part, block, _) if self.spec.graph.reads().is_some() => (
                block.as_ref().map_or(format!("the {part}"), |block| {
                    format!("the {part} pass of block `{block}` on {} positions", self.piece_rows)
                }),
                match self.spec.graph.reads() {
                    Some(Reads::Texts { .. }) => "use a smaller `network`, `window`, `batch_size` or `times`",
                    _ => "use a smaller `network` or `times`, smaller ids, or a source with a lower `max_length`",
                }.to_owned(),
            ),
            ("results", ..) => {
                ("the finished ensemble".to_owned(), "set `keep` to a folder or lower `times`".to_owned())
            }
            ("data" | "stacked data", ..) => ("the data".to_owned(), "use fewer rows or predictors".to_owned()),
            (pass, Some(block), coupling) => (
                format!("the {pass} pass of block `{block}` on {} rows", self.piece_rows),
                match coupling {
                    Some(node) => format!(
                        "lower `batch_size`, since block `{}` couples rows and a batch cannot be split",
                        node.block
                    ),
                    None => "use a narrower `network` or `hidden_units`".to_owned(),
                },
            ),
            _ => (
                "the network's parameters with their optimiser".to_owned(),
                "use a smaller `network` or `hidden_units`".to_owned(),
            ),
        };
        let (needed, shown) = (describe(total(items)), describe(limit));
        if on_device && limit != self.memory_limit {
            let device = &self.spec.device;
            return error!(
                Memory,
                "this job needs at least {needed} on `device` \"{device}\", which can spare {shown}. The largest part is {cause}: {remedy}"
            );
        }
        error!(
            Memory,
            "this job needs at least {needed}, and `memory_limit` is {shown}. The largest part is {cause}: raise `memory_limit`, or {remedy}"
        )
    }
}

fn total<'a>(items: impl IntoIterator<Item = &'a Item>) -> usize {
    items.into_iter().fold(0, |bytes: usize, item| bytes.saturating_add(item.bytes))
}

/// The members that a stack could have, from the best down to two.
fn stack_choices(
    spec: &Spec,
    demand: &Demand,
    control: &Control,
    workers: usize,
) -> impl Iterator<Item = usize> + use<> {
    let widest = spec.graph.nodes.iter().map(|node| node.width).max().unwrap_or(1);
    let filling = (FULL_PARAMETERS / spec.graph.parameter_count().max(1))
        .min(FULL_LAYER / widest.saturating_mul(demand.batch_rows).max(1));
    // A prediction keeps all the weights that it can, and a fused member needs only one multiprocessor.
    let has_no_limit = spec.optimizer.is_none() || spec.engine == Engine::Fused;
    let usual = if spec.is_on_cpu() {
        1
    } else if has_no_limit {
        MOST_STACKED / workers
    } else {
        filling
    };
    let wanted = control.stack.map_or(usual, Limit::get);
    let most = if demand.stackable { wanted.min(MOST_STACKED) } else { 1 };
    // Places take members in turn, and equal turns leave the fewest empty.
    let members = demand.tasks.div_ceil(workers).max(1);
    let even = move |most: usize| members.div_ceil(members.div_ceil(most.max(1)));
    std::iter::successors(Some(even(most)), move |&stack| Some(even(stack / 2)))
        .take_while(|&stack| stack > 1)
}

/// The rows that a micro-batch could have, from the best down to the fewest.
fn micro_batch_choices(
    spec: &Spec,
    footprint: &Footprint,
    demand: &Demand,
    control: &Control,
) -> Result<Vec<usize>> {
    let (least, batch) = (footprint.least_piece_rows.max(demand.least_piece_rows), demand.batch_rows.max(1));
    let asked = control.piece_rows.map(|rows| (rows.get() / least).max(1) * least);
    if let Some(node) = spec.graph.coupling_node().filter(|_| spec.optimizer.is_some()) {
        ensure!(
            asked.is_none_or(|rows| rows >= batch),
            Option,
            "`piece_rows` would split a batch, but block `{}` couples its rows",
            node.block
        );
        return Ok(vec![batch]);
    }
    let whole = demand.prefers_whole_batch && batch <= WHOLE_BATCH_SLACK * footprint.best_piece_rows;
    let even = if whole { batch } else { batch.div_ceil(batch.div_ceil(footprint.best_piece_rows)) };
    // Validation runs in micro-batches of this size too, so small batches still get a tile, or on a device all they can.
    let scored = if spec.is_on_cpu() && spec.stack == 1 { 0 } else { demand.scored_rows };
    let scored = scored.min(footprint.best_piece_rows).max(TILE_ROWS);
    let best = asked.map_or(even.max(scored), |rows| rows.min(batch.max(scored))).next_multiple_of(least);
    let smaller = |&rows: &usize| match spec.stack {
        1 => halved(rows, least),
        _ if spec.optimizer.is_none() => halved(rows, least).filter(|&rows| rows >= TILE_ROWS),
        // Fewer members are better than a split batch.
        _ => halved(rows, least).filter(|_| rows > even).map(|rows| rows.max(even)),
    };
    Ok(std::iter::successors(Some(best), smaller).collect())
}

/// About half of `rows`, in whole multiples of `least`, unless there is nothing smaller.
pub fn halved(rows: usize, least: usize) -> Option<usize> {
    (rows > least).then(|| (rows / 2).next_multiple_of(least))
}
