//! Placing planes of activations: in shared memory while it lasts, and otherwise in the device's. Two planes share
//! a place if one is last used before the other is first written.

use std::collections::BTreeMap;
use std::ops::Range;

use super::layout::padded;
use super::routines::place;

/// In shared memory, this many more floats in each feature keep a warp's loads in different banks.
const SHARED_PADDING: usize = 4;

#[derive(Default)]
pub struct Planes {
    /// The barriers so far. Work between two of them runs in any order.
    pub phase: usize,
    /// By name: the width, and the phases in which it is alive.
    uses: BTreeMap<String, (usize, Range<usize>)>,
}

/// The floats that some planes take, and the code that uses them.
#[derive(Default)]
pub struct Placement {
    pub shared: usize,
    pub scratch: usize,
    pub code: String,
}

impl Planes {
    /// Notes a use in this phase, and returns what stands for the plane until it is placed.
    pub fn touch(&mut self, name: String, width: usize) -> String {
        let expression = format!("[{name}]");
        self.uses.entry(name).or_insert((width, self.phase..0)).1.end = self.phase + 1;
        expression
    }

    pub fn has(&self, name: &str) -> bool {
        self.uses.contains_key(name)
    }

    /// Short-lived planes get shared memory first, as they make the most use of it. They get the range `shared`.
    pub fn place(&self, mut code: String, rows: usize, shared: Range<usize>) -> Placement {
        let mut planes = Vec::from_iter(&self.uses);
        planes.sort_by_key(|(_, (_, life))| life.len());
        let (mut in_shared, mut in_scratch) = (Arena::default(), Arena::default());
        for (name, (width, life)) in planes {
            let size = padded(*width) * (rows + SHARED_PADDING);
            let (arena, memory, first, stride) = match in_shared.first_gap(size, life) + size <= shared.len()
            {
                true => (&mut in_shared, "shared", shared.start, rows + SHARED_PADDING),
                false => (&mut in_scratch, "scratch", 0, rows),
            };
            let start = first + arena.take(padded(*width) * stride, life);
            code = code.replace(
                &format!("[{name}]"),
                &format!("Plane<{width}, {stride}>{{{memory} + {}}}", place(start)),
            );
        }
        Placement { shared: shared.start + in_shared.len(), scratch: in_scratch.len(), code }
    }
}

/// Each plane's floats and phases, in order of place.
#[derive(Default)]
struct Arena(Vec<(Range<usize>, Range<usize>)>);

impl Arena {
    fn first_gap(&self, size: usize, life: &Range<usize>) -> usize {
        let alive = self.0.iter().filter(|(_, other)| other.start < life.end && life.start < other.end);
        alive.fold(
            0,
            |start, (floats, _)| if start + size <= floats.start { start } else { start.max(floats.end) },
        )
    }

    fn take(&mut self, size: usize, life: &Range<usize>) -> usize {
        let start = self.first_gap(size, life);
        self.0.insert(
            self.0.partition_point(|(floats, _)| floats.start < start),
            (start..start + size, life.clone()),
        );
        start
    }

    fn len(&self) -> usize {
        self.0.iter().map(|(floats, _)| floats.end).max().unwrap_or(0)
    }
}
