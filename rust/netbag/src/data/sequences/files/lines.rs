//! Files with an item on each line: read in chunks, parsed on several threads, and written in order.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, sync_channel};

use super::input::{Input, MOST_LINE_BYTES, at_line, line_ends, without_mark};
use super::sink::{Parsed, Sink};
use crate::data::sequences::records::Pile;
use crate::job::{Workers, lock};
use crate::{Result, memory};

const CHUNK_BYTES: usize = 1 << 20;

/// The right to write, which passes from each chunk to the next. A chunk that fails drops it.
struct Turn<'a> {
    sink: &'a mut Sink,
    lines_before: u64,
}

struct Chunks<'a, 'b> {
    input: Input<'a>,
    ended: bool,
    /// The start of the line that the last chunk cut.
    rest: Vec<u8>,
    next_turn: Receiver<Turn<'b>>,
}

impl Chunks<'_, '_> {
    /// Puts the next whole lines in `chunk`. Returns false if the first of them is too long.
    fn fill(&mut self, chunk: &mut Vec<u8>) -> Result<bool> {
        chunk.clear();
        memory::reserve(chunk, self.rest.len())?;
        chunk.append(&mut self.rest);
        // Only a chunk that is read without fault lets another follow.
        self.ended = true;
        loop {
            let searched = chunk.len().saturating_sub(1);
            if !self.input.append(chunk, CHUNK_BYTES)? {
                return Ok(true);
            }
            // A CR at the very end may be half of a CRLF.
            let end =
                line_ends(&chunk[searched..]).map(|at| searched + at + 1).rfind(|&end| end < chunk.len());
            if let Some(end) = end {
                memory::reserve(&mut self.rest, chunk.len() - end)?;
                self.rest.extend(chunk.drain(end..));
                self.ended = false;
                return Ok(true);
            }
            if chunk.len() > MOST_LINE_BYTES {
                return Ok(false);
            }
        }
    }
}

/// Hands each line that is not blank to `parse`, and what that piles up to `sink`. Lines are parsed in
/// order until one has given a record, so the first can settle what the others must be like.
pub fn read(
    input: Input,
    workers: &Workers,
    sink: &mut Sink,
    parse: impl Fn(&[u8], &mut Pile) -> Result<()> + Sync,
) -> Result<()> {
    let (path, settled) = (input.path(), !sink.is_empty());
    let (first_turn, next_turn) = sync_channel(1);
    drop(first_turn.send(Turn { sink, lines_before: 0 }));
    let chunks = Mutex::new(Chunks { input, ended: false, rest: Vec::new(), next_turn });

    let work = |until_settled: bool| {
        let (mut chunk, mut parsed) = (Vec::new(), Parsed::default());
        loop {
            let (pass_on, next_turn) = sync_channel(1);
            let (filled, turn) = match &mut *lock(&chunks) {
                Chunks { ended: true, .. } => return Ok(()),
                chunks => (chunks.fill(&mut chunk), std::mem::replace(&mut chunks.next_turn, next_turn)),
            };
            let lines = if filled == Ok(true) { parse_lines(&chunk, &mut parsed, &parse)? } else { 0 };
            let Ok(Turn { sink, lines_before }) = turn.recv() else { return Ok(()) };
            if !filled? {
                let error = error!(Data, "the line is longer than {}", memory::describe(MOST_LINE_BYTES));
                return Err(at_line(error, path, lines_before + 1));
            }
            sink.take(&mut parsed, path, lines_before)?;
            let stop = until_settled && !sink.is_empty();
            drop(pass_on.send(Turn { sink, lines_before: lines_before + lines }));
            if stop {
                return Ok(());
            }
        }
    };
    if !settled {
        work(true)?;
    }
    workers.each(0..workers.threads, |_| work(false))
}

/// Returns the number of lines.
fn parse_lines(
    chunk: &[u8],
    parsed: &mut Parsed,
    parse: impl Fn(&[u8], &mut Pile) -> Result<()>,
) -> Result<u64> {
    let (mut start, mut lines) = (0, 0);
    for end in line_ends(chunk).chain([chunk.len()]) {
        let line = without_mark(&chunk[start..end]);
        (start, lines) = (end + 1, lines + 1);
        if !line.trim_ascii_start().is_empty() {
            let outcome = parse(line.strip_suffix(b"\r").unwrap_or(line), &mut parsed.pile);
            parsed.note(lines, outcome)?;
        }
    }
    Ok(lines - 1)
}
