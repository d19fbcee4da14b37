//! A finished member, and the tensors that hold a list of them.

use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::memory::{self, Array};
use crate::rng::MemberId;
use crate::store::{Element, Reader, Writer};

/// A row of a member's history, which has one for each validation, and for sequences more between them.
/// Epochs and steps count from 1.
pub const HISTORY_COLUMNS: [&str; 4] = ["epoch", "step", "train_loss", "valid_loss"];

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub id: MemberId,
    /// The row of `history` whose weights were kept.
    pub best: usize,
    /// The most rows that it computed at once, and how often it ran out of memory and halved that.
    pub piece_rows: usize,
    pub retries: usize,
    /// In the packed layout. Empty unless the ensemble keeps its members in memory.
    pub weights: Array<f32>,
    pub weights_hash: u64,
    pub anchors: Array<f64>,
    pub history: Array<f64>,
    /// Positions among the usable rows, and the cross-fitted readout of each.
    pub oob_rows: Array<u32>,
    pub oob: Array<f32>,
    /// The readouts of the rows given at fit time.
    pub ahead: Array<f32>,
}

/// The sizes that all members of an ensemble share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Widths {
    pub weights: usize,
    pub anchors: usize,
    pub readout: usize,
    pub ahead_rows: usize,
}

/// Seed, index, best, micro-batch rows, retries, hash of the weights, rows of history, out-of-bag rows.
type Header = [u64; 8];

impl Member {
    pub fn hash_of(weights: &[f32]) -> u64 {
        xxh3_64(bytemuck::cast_slice(weights))
    }

    pub fn history(&self) -> &[[f64; HISTORY_COLUMNS.len()]] {
        self.history.as_chunks().0
    }

    pub fn write_all(members: &[Self], widths: Widths, writer: &mut Writer) -> Result<()> {
        let header = |member: &Self| -> Header {
            let counts = [
                member.best,
                member.piece_rows,
                member.retries,
                member.history().len(),
                member.oob_rows.len(),
            ];
            let [best, piece_rows, retries, history, oob] = counts.map(|count| count as u64);
            [member.id.seed, member.id.index, best, piece_rows, retries, member.weights_hash, history, oob]
        };
        let headers = memory::collect(members.iter().map(header))?.into_flattened();
        writer.matrix("members", size_of::<Header>() / size_of::<u64>(), [headers.into()]);
        writer.matrix("anchors", widths.anchors, members.iter().map(|member| member.anchors.clone()));
        writer.matrix("history", HISTORY_COLUMNS.len(), members.iter().map(|member| member.history.clone()));
        writer.matrix("weights", widths.weights, members.iter().map(|member| member.weights.clone()));
        writer.matrix("oob_rows", 1, members.iter().map(|member| member.oob_rows.clone()));
        writer.matrix("oob", widths.readout, members.iter().map(|member| member.oob.clone()));
        writer.matrix("ahead", widths.readout, members.iter().map(|member| member.ahead.clone()));
        Ok(())
    }

    /// Borrows the members from a file's bytes.
    pub fn read_all(reader: &Reader, widths: Widths) -> Result<Vec<Self>> {
        let headers = reader.array::<u64>("members")?;
        let (mut anchors, mut history) = (Cursor::new(reader, "anchors")?, Cursor::new(reader, "history")?);
        let (mut weights, mut oob_rows) = (Cursor::new(reader, "weights")?, Cursor::new(reader, "oob_rows")?);
        let (mut oob, mut ahead) = (Cursor::new(reader, "oob")?, Cursor::new(reader, "ahead")?);
        let headers: &[Header] = headers.as_chunks().0;
        let mut members = memory::with_capacity(headers.len())?;
        for &[seed, index, best, piece_rows, retries, weights_hash, history_rows, oob_count] in headers {
            ensure!(
                best < history_rows && index <= u64::from(u32::MAX) * 2,
                Format,
                "a member's index or best epoch is impossible"
            );
            members.push(Self {
                id: MemberId { seed, index },
                best: best as usize,
                piece_rows: piece_rows as usize,
                retries: retries as u32 as usize,
                weights: weights.take(1, widths.weights)?,
                weights_hash,
                anchors: anchors.take(1, widths.anchors)?,
                history: history.take(history_rows, HISTORY_COLUMNS.len())?,
                oob_rows: oob_rows.take(oob_count, 1)?,
                oob: oob.take(oob_count, widths.readout)?,
                ahead: ahead.take(widths.ahead_rows as u64, widths.readout)?,
            });
        }
        Ok(members)
    }
}

/// Hands out consecutive parts of a tensor.
struct Cursor<T> {
    name: &'static str,
    array: Array<T>,
    taken: usize,
}

impl<T: Element> Cursor<T> {
    fn new(reader: &Reader, name: &'static str) -> Result<Self> {
        Ok(Self { name, array: reader.array(name)?, taken: 0 })
    }

    fn take(&mut self, rows: u64, columns: usize) -> Result<Array<T>> {
        let (start, len) = (self.taken, (rows as usize).saturating_mul(columns));
        ensure!(
            len <= self.array.len() - start,
            Format,
            "the tensor `{}` is too short for the members",
            self.name
        );
        self.taken += len;
        Ok(self.array.slice(start..self.taken))
    }
}
