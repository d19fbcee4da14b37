//! A stack whose members each get one block of threads, and one launch for all their steps up to a pause.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::compiler::Module;
use super::driver::{Buffer, Device, Handle};
use super::layout;
use super::program::Program;
use super::queue::{Launch, Queue};
use crate::Result;
use crate::engine::Slot;
use crate::engine::stack::{Call, Stack, StackSpec, Steps};

const FLOAT: usize = size_of::<f32>();

/// `Arguments` in `kernels.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Arguments {
    /// By [`Slot`].
    slots: [Handle; 5],
    scratch: Handle,
    cells: Handle,
    targets: Handle,
    shifts: Handle,
    row_weights: Handle,
    factors: Handle,
    indicators: Handle,
    positions: Handle,
    sizes: Handle,
    dropout_keys: Handle,
    losses: Handle,
    reports: Handle,
    held_mean: f64,
    table_rows: u64,
    count: u64,
    batch_rows: u64,
}

/// `Indicator` in `planes.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Indicator(u32, f32, f32);

pub struct CudaStack {
    /// It comes first, so that its work has finished when the rest is dropped.
    queue: Queue,
    module: Arc<Module>,
    program: Program,
    arguments: Arguments,
    members: usize,
    /// A member's parameters, packed and as they lie here.
    packed: usize,
    padded: usize,
    /// The place of each packed parameter.
    places: Handle,
    /// The blocks that share a member's rows in a report.
    row_shares: usize,
    /// What lasts as long as the stack, what lasts as long as its rows, and what one call needs.
    buffers: [Option<Buffer>; 3],
}

#[derive(Clone, Copy)]
enum Lifetime {
    Stack,
    Rows,
    Call,
}

impl CudaStack {
    pub fn new(stack: &StackSpec) -> Result<Self> {
        let (spec, training) = (&stack.spec, stack.training.as_ref());
        let device = Device::open(&spec.device)?;
        let program = Program::new(stack, device.limits);
        let mut this = Self {
            queue: Queue::new(device)?,
            module: Module::of(device, &program.source),
            program,
            arguments: Arguments::default(),
            members: spec.stack,
            packed: spec.graph.parameter_count(),
            padded: layout::length(&spec.graph),
            places: 0,
            row_shares: if training.is_some() {
                1
            } else {
                (2 * device.limits.multiprocessors).div_ceil(spec.stack)
            },
            buffers: Default::default(),
        };
        let levels = stack.inputs.iter().filter_map(|input| input.level.map(|level| (input.cell, level)));
        let indicators =
            Vec::from_iter(levels.map(|(cell, (code, share))| Indicator(cell as u32, code as f32, share)));
        let moments = training.map_or(0, |training| training.descent.optimizer.moments());
        let is_used = [true, this.program.keeps_gradient, moments > 0, moments > 1, training.is_some()];
        let [a, b, c, d, e] = is_used.map(|is_used| usize::from(is_used) * spec.stack * this.padded * FLOAT);
        let scratch = spec.stack * this.row_shares * this.program.scratch * FLOAT;
        let sizes = [
            a,
            b,
            c,
            d,
            e,
            spec.stack * size_of::<f64>(),
            scratch,
            size_of_val(&indicators[..]),
            this.packed * FLOAT,
        ];
        let [slots @ .., losses, scratch, indicators_at, places] = this.room(Lifetime::Stack, sizes)?;
        // The others are cleared as they are written.
        this.queue.clear(slots[Slot::Gradient as usize], b)?;
        this.queue.clear(losses, spec.stack * size_of::<f64>())?;
        this.queue.upload(&indicators, indicators_at)?;
        this.queue.upload(&layout::places(&spec.graph)?, places)?;
        let held_mean =
            training.and_then(|training| training.held_mean.as_ref()).map_or(0.0, |held| held.target);
        let batch_rows = training.map_or(0, |training| training.batch_rows as u64);
        this.arguments = Arguments {
            slots,
            losses,
            scratch,
            indicators: indicators_at,
            held_mean,
            batch_rows,
            ..this.arguments
        };
        Ok(Self { places, ..this })
    }

    /// The addresses of arrays of these sizes, in place of those that had this lifetime.
    fn room<const N: usize>(&mut self, lifetime: Lifetime, bytes: [usize; N]) -> Result<[Handle; N]> {
        let (bytes, buffer) =
            (bytes.map(|bytes| bytes.next_multiple_of(256)), &mut self.buffers[lifetime as usize]);
        let needed = bytes.iter().sum();
        if buffer.as_ref().is_none_or(|buffer| buffer.bytes < needed) {
            self.queue.wait()?;
            *buffer = None;
            // Freeing waits for every other stack, so what calls need grows in few steps.
            let roomy =
                if let Lifetime::Call = lifetime { needed.max(4 << 20).next_power_of_two() } else { needed };
            *buffer = Some(self.queue.device.allocate(roomy)?);
        }
        let mut next = buffer.as_ref().map_or(0, |buffer| buffer.address);
        Ok(bytes.map(|bytes| {
            next += bytes as u64;
            next - bytes as u64
        }))
    }

    /// Uploads some arrays, and leaves room for one more.
    fn send<const N: usize>(
        &mut self,
        lifetime: Lifetime,
        arrays: [&[u8]; N],
        more: usize,
    ) -> Result<([Handle; N], Handle)> {
        let lengths = arrays.map(|array| array.len().next_multiple_of(256));
        let [mut next, rest] = self.room(lifetime, [lengths.iter().sum(), more])?;
        let mut addresses = [0; N];
        for ((array, length), address) in arrays.into_iter().zip(lengths).zip(&mut addresses) {
            self.queue.upload(array, next)?;
            *address = if array.is_empty() { 0 } else { next };
            next += length as u64;
        }
        Ok((addresses, rest))
    }

    fn launch(
        &mut self,
        kernel: &std::ffi::CStr,
        down: usize,
        shared_bytes: usize,
        arguments: Arguments,
    ) -> Result<()> {
        let function = self.module.kernel(kernel, shared_bytes)?;
        let launch =
            Launch { function, grid: [self.members, down], threads: self.program.threads, shared_bytes };
        // SAFETY: all kernels but `rearrange` take just this.
        unsafe { self.queue.launch(launch, &[arguments]) }
    }

    fn address(&self, slot: Slot, member: usize) -> Handle {
        self.arguments.slots[slot as usize] + (member * self.padded * FLOAT) as u64
    }

    fn clear(&mut self, slot: Slot, first: usize, members: usize) -> Result<()> {
        self.queue.clear(self.address(slot, first), members * self.padded * FLOAT)
    }

    fn rearrange(&mut self, ours: Handle, packed: Handle, members: usize, is_reading: bool) -> Result<()> {
        let (function, threads) = (self.module.kernel(c"rearrange", 0)?, self.program.threads);
        let launch = Launch {
            function,
            grid: [members, self.packed.div_ceil(16 * threads).min(1024)],
            threads,
            shared_bytes: 0,
        };
        // SAFETY: it takes three addresses and two numbers, all of 64 bits.
        unsafe {
            self.queue.launch(launch, &[ours, packed, self.places, self.packed as u64, is_reading.into()])
        }
    }

    fn train(&mut self, steps: &Steps) -> Result<()> {
        let arrays = [
            bytes(steps.rows.get()),
            bytes(steps.sizes.get()),
            bytes(steps.dropout_keys.get()),
            bytes(steps.factors.get()),
        ];
        let ([positions, sizes, dropout_keys, factors], _) = self.send(Lifetime::Call, arrays, 0)?;
        let arguments = Arguments {
            positions,
            sizes,
            dropout_keys,
            factors,
            count: steps.count as u64,
            ..self.arguments
        };
        self.launch(c"train", 1, self.program.shared_bytes[1], arguments)
    }
}

fn bytes<T: Pod>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

impl Stack for CudaStack {
    /// The micro-batch is fixed with the program, so `piece_rows` is not read again.
    fn call(&mut self, call: Call) -> Result<()> {
        self.queue.device.enter()?;
        match call {
            Call::SetRows { count, cells, targets, shifts } => {
                let weights = if targets.get().is_empty() { 0 } else { self.members * count * FLOAT };
                let arrays = [cells, targets, shifts].map(|array| bytes(array.get()));
                let ([cells, targets, shifts], row_weights) = self.send(Lifetime::Rows, arrays, weights)?;
                self.arguments = Arguments {
                    cells,
                    targets,
                    shifts,
                    row_weights,
                    table_rows: count as u64,
                    ..self.arguments
                };
                Ok(())
            }
            Call::WeighRows { first, weights } => {
                let Arguments { row_weights, table_rows, .. } = self.arguments;
                self.queue.upload(weights.get(), row_weights + (first * FLOAT) as u64 * table_rows)
            }
            Call::Clear { slot, first, places } => self.clear(slot, first, places),
            Call::Write { slot, first, values } => {
                let (members, ([packed], _)) =
                    (values.get().len() / self.packed, self.send(Lifetime::Call, [bytes(values.get())], 0)?);
                // Padding must be zero, and a member that diverged may have left anything there.
                self.clear(slot, first, members)?;
                if slot == Slot::Weights && self.program.keeps_gradient {
                    self.clear(Slot::Gradient, first, members)?;
                }
                self.rearrange(self.address(slot, first), packed, members, false)
            }
            Call::Read { slot, first, mut values } => {
                let [packed] = self.room(Lifetime::Call, [size_of_val(values.get())])?;
                self.rearrange(self.address(slot, first), packed, values.get().len() / self.packed, true)?;
                self.queue.download(packed, values.get())
            }
            Call::Train { steps, taken, .. } => self.train(steps).map(|()| *taken = steps.count),
            Call::Report { rows, sizes, most, mut reports, mut losses, .. } => {
                let arrays = [bytes(rows.get()), bytes(sizes.get())];
                let ([positions, sizes], output) =
                    self.send(Lifetime::Call, arrays, size_of_val(reports.get()))?;
                let arguments =
                    Arguments { positions, sizes, reports: output, count: most as u64, ..self.arguments };
                self.launch(c"report", self.row_shares, self.program.shared_bytes[0], arguments)?;
                self.queue.download(output, reports.get())?;
                self.queue.download(self.arguments.losses, losses.get())?;
                self.queue.clear(self.arguments.losses, size_of_val(losses.get()))
            }
            Call::TakeSnapshots { flags } => {
                let ([sizes], _) = self.send(Lifetime::Call, [bytes(flags.get())], 0)?;
                self.launch(c"take_snapshots", 1, 0, Arguments { sizes, ..self.arguments })
            }
        }
    }
}
