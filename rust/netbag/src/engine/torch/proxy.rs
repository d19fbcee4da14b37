//! A [`Model`] or a [`Stack`] that lives in the engine's library.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use serde::Serialize;

use super::footprint::tensor_footprint;
use super::table::{Failure, Forward, Handle, Table};
use crate::data::Batch;
use crate::engine::sequences::{MicroBatch, Outputs};
use crate::engine::stack::{Call, Stack, StackSpec};
use crate::engine::{Footprint, Model, Pass, Slot, Spec};
use crate::memory::{Buffer, Charge};
use crate::network::Graph;
use crate::optim::Update;
use crate::{Error, Result};

pub struct Proxy {
    table: &'static Table,
    handle: Handle,
    graph: Arc<Graph>,
    parameters: usize,
    reports: Buffer,
    /// libtorch keeps no count of its memory on CPU, so the engine's tensors are charged at their planned size.
    footprint: Footprint,
    slots: [Option<Charge>; 5],
    /// The passes over the largest micro-batch so far, with its rows.
    passes: (usize, Charge),
}

// SAFETY: the engine ties a model to no thread, and `&mut self` keeps calls one at a time.
unsafe impl Send for Proxy {}

/// # Safety
/// `failure` must come from this thread's last call to the table.
pub unsafe fn outcome(failure: Failure) -> Result<()> {
    if failure.is_null() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    let json = unsafe { CStr::from_ptr(failure) };
    Err(serde_json::from_slice::<Error>(json.to_bytes())
        .unwrap_or_else(|_| error!(Internal, "the torch engine failed: {}", json.to_string_lossy())))
}

/// Calls one of the table's functions that make a handle from a spec.
fn create(
    by: unsafe extern "C" fn(*const c_char, *mut Handle) -> Failure,
    spec: &impl Serialize,
) -> Result<Handle> {
    let json = serde_json::to_vec(spec).expect("a spec has only text keys");
    let (json, mut handle) = (CString::new(json).expect("JSON escapes a zero byte"), null_mut());
    // SAFETY: the arguments are a C string and a place for the handle.
    unsafe { outcome(by(json.as_ptr(), &mut handle)) }.map(|()| handle)
}

impl Proxy {
    pub fn new(table: &'static Table, spec: &Spec) -> Result<Self> {
        let handle = create(table.create, spec)?;
        let mut proxy = Self {
            table,
            handle,
            graph: spec.graph.clone(),
            parameters: spec.graph.parameter_count(),
            reports: Buffer::default(),
            footprint: tensor_footprint(spec),
            slots: Default::default(),
            passes: Default::default(),
        };
        (0..spec.optimizer.map_or(0, |optimizer| 2 + optimizer.moments()))
            .for_each(|slot| proxy.charge(slot));
        Ok(proxy)
    }

    fn charge(&mut self, slot: usize) {
        self.slots[slot].get_or_insert_with(|| Charge::new(1, self.footprint.slot));
    }

    fn make_room(&mut self, rows: usize) -> Result<()> {
        if rows <= self.passes.0 {
            return Ok(());
        }
        (self.reports, self.passes) = Default::default();
        let output = &self.graph.nodes[self.graph.reported[0]].block;
        self.reports = Buffer::zeros(rows * self.graph.report_width())
            .map_err(|error| error.within(format_args!("block `{output}`, forward pass")))?;
        self.charge_passes(rows);
        Ok(())
    }

    fn charge_passes(&mut self, rows: usize) {
        self.passes = Default::default();
        let nodes = self.footprint.forward.iter().chain(&self.footprint.backward);
        let sizes = nodes.map(|node| node.at(rows)).filter(|&bytes| bytes > 0);
        self.passes = (rows, Charge::new(sizes.clone().count(), sizes.sum()));
    }
}

impl Model for Proxy {
    fn forward(&mut self, batch: &Batch, pass: Pass, _: usize) -> Result<&[f32]> {
        self.make_room(batch.rows())?;
        let reports = &mut self.reports[..batch.rows() * self.graph.report_width()];
        let micro_batch = Forward::new(&self.graph, batch, &pass, reports);
        // SAFETY: each pointer is null or covers what the graph needs for these rows.
        unsafe { outcome((self.table.forward)(self.handle, &micro_batch))? };
        Ok(reports)
    }

    fn backward(
        &mut self,
        batch: &Batch,
        output_gradient: &[f32],
        accumulate: bool,
        then: Option<&Update>,
    ) -> Result<()> {
        let gradient = output_gradient[..batch.rows() * self.graph.outputs()].as_ptr();
        // SAFETY: the gradient covers these rows.
        unsafe { outcome((self.table.backward)(self.handle, gradient, batch.rows(), accumulate, then)) }
    }

    fn sequences(&mut self, micro_batch: &MicroBatch, outputs: Outputs) -> Result<()> {
        let longest = micro_batch
            .source_lengths
            .get()
            .iter()
            .chain(micro_batch.lengths.get())
            .max()
            .copied()
            .unwrap_or(0);
        let positions = micro_batch.lengths.get().len() * micro_batch.capacity.max(longest as usize);
        if positions > self.passes.0 {
            self.charge_passes(positions);
        }
        // SAFETY: the handle lives as long as `self`.
        unsafe { outcome((self.table.sequences)(self.handle, micro_batch, outputs)) }
    }

    fn gradient_norm(&mut self) -> Result<f64> {
        let mut norm = 0.0;
        // SAFETY: the handle lives as long as `self`.
        unsafe { outcome((self.table.gradient_norm)(self.handle, &mut norm)) }.map(|()| norm)
    }

    fn update(&mut self, update: &Update) -> Result<()> {
        // SAFETY: the handle lives as long as `self`.
        unsafe { outcome((self.table.update)(self.handle, update)) }
    }

    fn read(&mut self, slot: Slot, values: &mut [f32]) -> Result<()> {
        // SAFETY: the slice covers the parameters.
        unsafe { outcome((self.table.read)(self.handle, slot, values[..self.parameters].as_mut_ptr()))? };
        self.charge(slot as usize);
        Ok(())
    }

    fn write(&mut self, slot: Slot, values: Option<&[f32]>) -> Result<()> {
        let values = values.map_or(null(), |values| values[..self.parameters].as_ptr());
        // SAFETY: the pointer is null or covers the parameters.
        unsafe { outcome((self.table.write)(self.handle, slot, values))? };
        self.charge(slot as usize);
        Ok(())
    }

    fn take_snapshot(&mut self) -> Result<()> {
        // SAFETY: the handle lives as long as `self`.
        unsafe { outcome((self.table.take_snapshot)(self.handle))? };
        self.charge(Slot::Snapshot as usize);
        Ok(())
    }

    fn release_batch(&mut self) {
        // SAFETY: the handle lives as long as `self`.
        unsafe { (self.table.release_batch)(self.handle) };
        (self.reports, self.passes) = Default::default();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // SAFETY: the handle came from `create`, and is not used again.
        unsafe { (self.table.destroy)(self.handle) };
    }
}

pub struct StackProxy {
    table: &'static Table,
    handle: Handle,
    _charge: Charge,
}

impl StackProxy {
    pub fn new(table: &'static Table, stack: &StackSpec) -> Result<Self> {
        let (spec, footprint) = (&stack.spec, tensor_footprint(&stack.spec));
        let slots = spec.optimizer.map_or(1, |optimizer| 2 + optimizer.moments());
        let passes =
            footprint.forward.iter().chain(&footprint.backward).map(|node| node.at(stack.piece_rows));
        let sizes = passes.chain(std::iter::repeat_n(footprint.slot, slots)).filter(|&bytes| bytes > 0);
        let _charge = Charge::new(sizes.clone().count(), sizes.sum::<usize>() * spec.stack);
        Ok(Self { table, handle: create(table.create_stack, stack)?, _charge })
    }
}

impl Stack for StackProxy {
    fn call(&mut self, call: Call) -> Result<()> {
        // SAFETY: the handle lives as long as `self`.
        unsafe { outcome((self.table.call_stack)(self.handle, call)) }
    }
}

impl Drop for StackProxy {
    fn drop(&mut self) {
        // SAFETY: the handle came from `create_stack`, and is not used again.
        unsafe { (self.table.destroy_stack)(self.handle) };
    }
}
