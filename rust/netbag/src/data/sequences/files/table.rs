//! One column of a CSV or TSV file.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::input::{Input, MOST_LINE_BYTES, as_text, at_line, line_ends, without_mark};
use super::json::listed;
use super::sink::{Parsed, Sink};
use super::{FileOptions, Format};
use crate::data::sequences::records::Pile;
use crate::{Result, memory};

const CHUNK_BYTES: usize = 1 << 20;

/// Spreadsheets save "CSV" with any of these, by their locale.
const DELIMITERS: [u8; 4] = *b",;\t|";

/// The header may follow a title, within this many rows.
const HEADER_ROWS: usize = 20;

/// Splits bytes into rows, and holds the last of them.
struct Splitter {
    parser: csv_core::Reader,
    quoting: bool,
    cells: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
}

impl Splitter {
    fn new(delimiter: u8, quoting: bool) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).quoting(quoting).build();
        Self { parser, quoting, cells: vec![0; 1024], ends: vec![0; 64], width: 0 }
    }

    /// Takes one row from the start of `bytes`. Returns it as it was written, without the line ends
    /// before it, or nothing if `bytes` has no whole row.
    fn next<'a>(&mut self, bytes: &mut &'a [u8], is_last: bool) -> Result<Option<&'a [u8]>> {
        *bytes = &bytes[bytes.iter().take_while(|byte| b"\r\n".contains(byte)).count()..];
        let start = without_mark(bytes);
        let (mut read, mut written) = (0, 0);
        self.width = 0;
        self.parser.reset();
        loop {
            if read == start.len() && !is_last {
                return Ok(None);
            }
            let (cells, ends) = (&mut self.cells[written..], &mut self.ends[self.width..]);
            let (outcome, more_read, more_written, more_ends) =
                self.parser.read_record(&start[read..], cells, ends);
            (read, written, self.width) = (read + more_read, written + more_written, self.width + more_ends);
            match outcome {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => memory::resize(&mut self.cells, 2 * written, 0)?,
                ReadRecordResult::OutputEndsFull => memory::resize(&mut self.ends, 2 * self.width, 0)?,
                ReadRecordResult::End => return Ok(None),
                ReadRecordResult::Record => {
                    *bytes = &start[read..];
                    return Ok(Some(&start[..read]));
                }
            }
        }
    }

    fn cell(&self, column: usize) -> &[u8] {
        &self.cells[column.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[column]]
    }

    fn cells(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        (0..self.width).map(|column| self.cell(column))
    }

    fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.cells().map(<[u8]>::trim_ascii)
    }

    /// The parser accepts any quoting, so a stray quote would silently join rows. In a sound row, each
    /// cell that opens a quote closes it just where the cell ends.
    fn check_quotes(&self, written: &[u8]) -> Result<()> {
        let mut start = 0;
        for cell in self.cells() {
            let mut end = start + cell.len();
            if self.quoting && written.get(start) == Some(&b'"') {
                end += 2 + memchr::memchr_iter(b'"', cell).count();
                ensure!(
                    written.get(end - 1) == Some(&b'"'),
                    Data,
                    "a quote opens a cell and does not close it. If quotes are ordinary text in this file, turn `quote` off"
                );
            }
            start = end + 1;
        }
        Ok(())
    }
}

struct Header {
    splitter: Splitter,
    names: Vec<Vec<u8>>,
    column: usize,
    /// Whether a space follows the delimiter, as in `id, text`.
    padded: bool,
    /// The bytes up to its end.
    bytes: usize,
    delimiter: u8,
}

impl Header {
    /// The first row that has `field` as a cell, by the delimiter that gives it the most columns.
    fn find(
        start: &[u8],
        is_last: bool,
        field: &str,
        delimiters: &[u8],
        quoting: bool,
    ) -> Result<Option<Self>> {
        let (field, mut found) = (field.trim_ascii().as_bytes(), Vec::new());
        for &delimiter in delimiters {
            let (mut splitter, mut rest) = (Splitter::new(delimiter, quoting), start);
            let mut fullest_title = 0;
            for _ in 0..HEADER_ROWS {
                if splitter.next(&mut rest, is_last)?.is_none() {
                    break;
                }
                let exact = splitter.names().position(|name| name == field);
                let column =
                    exact.or_else(|| splitter.names().position(|name| name.eq_ignore_ascii_case(field)));
                let filled = splitter.names().filter(|name| !name.is_empty()).count();
                // Below a row as full as itself, this one is data that happens to hold the name.
                let is_first = fullest_title < filled.max(2);
                fullest_title = fullest_title.max(filled);
                if let Some(column) = column.filter(|_| is_first) {
                    let (padded, bytes) = (splitter.cell(column).starts_with(b" "), start.len() - rest.len());
                    let names = splitter.names().map(Vec::from).collect();
                    found.push(Self { splitter, names, column, padded, bytes, delimiter });
                    break;
                }
            }
        }
        Ok(found.into_iter().min_by_key(|header| (header.bytes, std::cmp::Reverse(header.names.len()))))
    }

    /// Many TSV files have no quoting, and then a row that starts with a quote would swallow those up to the next
    /// that ends with one. That cannot be told from a quoted cell if each of its lines would do as a row.
    fn check_is_one_row(&self, written: &[u8]) -> Result<()> {
        if self.delimiter != b'\t' || !written.contains(&b'"') {
            return Ok(());
        }
        let lines = written.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
        let is_row = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == self.names.len();
        let count = lines.clone().count();
        ensure!(
            count == 1 || !lines.clone().all(is_row),
            Data,
            "this is either one cell in quotes, or {count} rows in which quotes are ordinary text. \
             Turn `quote` on for the first, or off for the second"
        );
        Ok(())
    }

    /// Piles up the text of the splitter's row.
    fn take_row(&self, written: &[u8], pile: &mut Pile) -> Result<()> {
        let (row, columns) = (&self.splitter, self.names.len());
        let Some(last_filled) = row.cells().rposition(|cell| !cell.trim_ascii_start().is_empty()) else {
            // In a single column, quotes are all that tells an empty text from a blank line.
            let is_quoted = columns == 1 && row.quoting && written.starts_with(b"\"");
            return if is_quoted { pile.push(row.cell(0)) } else { Ok(()) };
        };
        // Files that were joined repeat their header.
        if columns > 1 && row.names().eq(&self.names) {
            return Ok(());
        }
        let named = self.names.iter().rposition(|name| !name.is_empty()).map_or(columns, |last| last + 1);
        ensure!(
            row.width >= named && last_filled < columns,
            Data,
            "the row has {} cells, and the header has {columns}. A cell with a delimiter or a line end in it must be in quotes",
            row.width
        );
        let mut text = as_text(row.cell(self.column))?;
        if let Some(unpadded) = text.strip_prefix(b" ").filter(|_| self.padded) {
            ensure!(
                !(row.quoting && unpadded.starts_with(b"\"")),
                Data,
                "a space precedes a cell's opening quote. If quotes are ordinary text in this file, turn `quote` off"
            );
            text = unpadded;
        }
        if memchr::memchr(b'\r', text).is_none() {
            return pile.push(text);
        }
        pile.push(String::from_utf8_lossy(text).replace("\r\n", "\n").replace('\r', "\n").as_bytes())
    }
}

pub fn read(
    mut input: Input,
    format: Format,
    field: &str,
    options: &FileOptions,
    sink: &mut Sink,
) -> Result<()> {
    let (path, mut chunk) = (input.path(), Vec::new());
    let mut is_last = !input.append(&mut chunk, CHUNK_BYTES)?;
    if is_last && chunk.trim_ascii().is_empty() {
        return Ok(());
    }
    let mut header =
        header_of(&chunk, is_last, format, field, options).map_err(|error| at_line(error, path, 1))?;
    let (mut parsed, mut start, mut lines_before) = (Parsed::default(), header.bytes, 0);
    loop {
        let (mut rest, mut lines) = (&chunk[start..], LineCounter { bytes: &chunk, counted: 0, line: 1 });
        while let Some(written) = header.splitter.next(&mut rest, is_last)? {
            let row_start = chunk.len() - rest.len() - written.len();
            let quoted = header.splitter.check_quotes(written);
            if quoted.is_ok() && options.quote.is_none() {
                let line = |lines: &mut LineCounter| lines_before + lines.line_at(row_start);
                header.check_is_one_row(written).map_err(|error| at_line(error, path, line(&mut lines)))?;
            }
            if quoted.is_err() {
                // The lines that the quote swallowed may be good rows.
                rest = &chunk[row_start + line_ends(written).next().unwrap_or(written.len())..];
            }
            if let Err(fault) = quoted.and_then(|()| header.take_row(written, &mut parsed.pile)) {
                parsed.note(lines.line_at(row_start), Err(fault))?;
            }
        }
        sink.take(&mut parsed, path, lines_before)?;
        if is_last {
            return Ok(());
        }
        // The last byte stays, since it may be the CR of a CRLF.
        let unread = chunk.len() - rest.len();
        let dropped = unread.saturating_sub(1);
        lines_before += lines.line_at(dropped) - 1;
        start = unread - dropped;
        chunk.drain(..dropped);
        if chunk.len() > MOST_LINE_BYTES {
            let limit = memory::describe(MOST_LINE_BYTES);
            let error = error!(Data, "the row is longer than {limit}: a quote may be left open");
            return Err(at_line(error, path, lines_before + 1 + line_ends(&chunk[..start]).count() as u64));
        }
        // A row that outgrows the chunk is split again from its start, so the chunk doubles.
        let more = CHUNK_BYTES.max(chunk.len());
        is_last = !input.append(&mut chunk, more)?;
    }
}

/// Finds the lines of ascending places in some bytes.
struct LineCounter<'a> {
    bytes: &'a [u8],
    counted: usize,
    line: u64,
}

impl LineCounter<'_> {
    fn line_at(&mut self, place: usize) -> u64 {
        let (stretch, length) =
            (&self.bytes[self.counted..self.bytes.len().min(place + 1)], place - self.counted);
        self.line += line_ends(stretch).filter(|&at| at < length).count() as u64;
        self.counted = place;
        self.line
    }
}

fn header_of(
    start: &[u8],
    is_last: bool,
    format: Format,
    field: &str,
    options: &FileOptions,
) -> Result<Header> {
    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let delimiters =
        options.delimiter.map_or_else(|| [&[usual], &DELIMITERS[..]].concat(), |given| vec![given as u8]);
    let quoting = options.quote.unwrap_or(true);
    let Some(header) = Header::find(start, is_last, field, &delimiters, quoting)? else {
        let first_row = |&delimiter: &u8| {
            let mut splitter = Splitter::new(delimiter, quoting);
            as_text(splitter.next(&mut &start[..], true)?.unwrap_or_default()).map(|_| splitter)
        };
        let rows = delimiters.iter().map(first_row).collect::<Result<Vec<_>>>()?;
        let first = rows.iter().max_by_key(|row| row.width).expect("there is a delimiter");
        let names = listed(first.names().flat_map(str::from_utf8));
        bail!(Data, "there is no column `{field}`: set `field` to one of {names}");
    };
    let namesakes = header.names.iter().filter(|&name| *name == header.names[header.column]).count();
    ensure!(namesakes == 1, Data, "{namesakes} columns are named `{field}`");
    Ok(header)
}
