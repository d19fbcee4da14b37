//! Predicting new rows with members whose weights stay on the device, side by side.

use std::sync::Mutex;

use super::Strided;
use super::new_rows::Prediction;
use crate::data::Features;
use crate::engine::stack::{Call, StackSpec};
use crate::engine::{Slot, Span, SpanMut, Spec};
use crate::train::{Demand, Plan, StackRunner};
use crate::{Result, memory};

/// The most numbers that go to or from the engine at once, unless one member or one row has more.
const MOST_SENT: usize = 1 << 24;

impl Prediction<'_> {
    /// Members that fit in one stack are uploaded once, and otherwise once for each slab of rows.
    pub(super) fn run_stacked(&self, output: &mut Strided) -> Result<()> {
        let Self { ensemble, new, aggregator, workers, control, .. } = *self;
        let (graph, members, schema) = (self.graph(), self.members(), ensemble.schema());
        let (width, parameters) = (graph.report_width(), graph.parameter_count());
        let slab_rows = self.slab_rows(Some(new.x.rows())).min((MOST_SENT / (members.len() * width)).max(1));
        let demand = Demand {
            batch_rows: slab_rows,
            tasks: members.len(),
            stackable: true,
            data: slab_rows * self.row_bytes(),
            bookkeeping: slab_rows * width * size_of::<f32>(),
            ..Demand::default()
        };
        let Plan { spec, piece_rows, stack, .. } =
            Plan::new(Spec::of_stack(graph, control, None, members.len(), slab_rows)?, &demand, control)?;
        let (cells, inputs) = (schema.cells(), schema.input_sources());
        let mut runner = StackRunner::new(&StackSpec { spec, cells, inputs, piece_rows, training: None })?;
        let (mut features, mut shifts, mut totals, mut numbers) =
            (Features::default(), Vec::new(), Vec::new(), Vec::new());
        let output = &Mutex::new(output);

        for first in (0..new.x.rows()).step_by(slab_rows) {
            let count = (new.x.rows() - first).min(slab_rows);
            self.matched.encode_into(&mut features, count, |at| first + at, workers)?;
            memory::resize(&mut shifts, count, 0.0)?;
            memory::resize(&mut totals, count * aggregator.width, 0.0)?;
            self.begin_rows(first, &mut totals, &mut shifts)?;
            let none = Span::of(&[]);
            runner.stack.call(Call::SetRows {
                count,
                cells: Span::of(features.cells()),
                targets: none,
                shifts: none,
            })?;
            for group in members.clone().step_by(stack).map(|start| start..members.end.min(start + stack)) {
                if first == 0 || group != members {
                    let at_once = (MOST_SENT / parameters).max(1);
                    for (first, some) in
                        (0..).step_by(at_once).zip(ensemble.members[group.clone()].chunks(at_once))
                    {
                        memory::resize(&mut numbers, some.len() * parameters, 0.0)?;
                        for (member, values) in some.iter().zip(numbers.chunks_exact_mut(parameters)) {
                            values.copy_from_slice(&ensemble.weights(member, control)?);
                        }
                        runner.stack.call(Call::Write {
                            slot: Slot::Weights,
                            first,
                            values: Span::of(&numbers),
                        })?;
                    }
                }
                let sizes = Vec::from_iter(
                    (0..stack).map(|place| if place < group.len() { count as u32 } else { 0 }),
                );
                memory::resize(&mut numbers, stack * count * width, 0.0)?;
                runner.in_micro_batches(count, false, workers, |stack, piece_rows| {
                    let (rows, sizes) = (Span::of(&[]), Span::of(&sizes));
                    let (reports, losses) = (SpanMut::of(&mut numbers), SpanMut::of(&mut []));
                    stack.call(Call::Report { rows, sizes, most: count, piece_rows, reports, losses })
                })?;
                let share = count.div_ceil(workers.threads);
                let chunks =
                    totals.chunks_mut(share * aggregator.width).zip(shifts.chunks(share)).enumerate();
                workers.each(chunks, |(chunk, (totals, shifts))| {
                    for (position, reports) in group.clone().zip(numbers.chunks_exact(count * width)) {
                        self.add(
                            position,
                            &reports[chunk * share * width..][..shifts.len() * width],
                            shifts,
                            totals,
                        );
                    }
                    if group.end == members.end {
                        self.finish_rows(first + chunk * share, totals, output);
                    }
                    Ok(())
                })?;
                workers.monitor.advance((count * group.len()) as u64);
            }
        }
        Ok(())
    }
}
