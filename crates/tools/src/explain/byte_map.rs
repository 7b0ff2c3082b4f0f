//! A slot drawn as bytes from left to right: one row for each shape of access, then its partitions.
//!
//! ```text
//! bytes       0          4          8          16
//! store       [---i32---][---f32---]             lines 9, 10
//! copy-from   [--------------------]             line 12
//! partitions  [---i32---][---f32---][---------]
//! fate        [promoted-][promoted-][-removed-]
//! ```
//!
//! Columns are the pieces between the offsets at which anything starts or ends, and are not to
//! scale. A slot with many of them is drawn in bands.

use crate::facts::{Partition, Slot};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

const TITLE_WIDTH: usize = 12;
const COLUMN_WIDTH: usize = 11;
const COLUMNS_IN_BAND: usize = 6;
const MAX_BANDS: usize = 12;
const MAX_LINES_NAMED: usize = 4;

/// Ranges of bytes that do not overlap, each with a text.
struct Row {
    title: &'static str,
    cells: Vec<Cell>,
}

struct Cell {
    bytes: Range<u32>,
    text: String,
    lines: Vec<usize>,
}

/// The map of `slot`, or `None` if nothing uses it.
pub fn draw(slot: &Slot) -> Option<String> {
    let mut rows = slice_rows(slot);
    if !slot.partitions.is_empty() {
        let row = |title, text: &dyn Fn(&Partition) -> String| Row {
            title,
            cells: Vec::from_iter(slot.partitions.iter().map(|partition| Cell {
                bytes: partition.bytes.clone(),
                text: text(partition),
                lines: Vec::new(),
            })),
        };
        rows.push(row("partitions", &|p| p.ty.clone().unwrap_or_default()));
        rows.push(row("fate", &|p| p.fate.name.to_owned()));
    }
    if rows.is_empty() {
        return None;
    }

    let cells = rows.iter().flat_map(|row| &row.cells);
    let cuts = cells.flat_map(|cell| [cell.bytes.start, cell.bytes.end]);
    let cuts = Vec::from_iter(BTreeSet::from_iter(cuts.chain([0, slot.size])));
    let mut bands = Vec::new();
    for first in (0..cuts.len() - 1).step_by(COLUMNS_IN_BAND) {
        if bands.len() == MAX_BANDS {
            bands.push(format!("from byte {} on, see --json", cuts[first]));
            break;
        }
        let last = (first + COLUMNS_IN_BAND).min(cuts.len() - 1);
        bands.push(draw_band(&rows, &cuts[first..=last]));
    }
    Some(bands.join("\n\n"))
}

/// Equal slices become one cell, and cells of one kind share a row where they do not overlap.
fn slice_rows(slot: &Slot) -> Vec<Row> {
    let mut shapes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for slice in slot.slices.iter().filter(|slice| !slice.bytes.is_empty()) {
        let Range { start, end } = slice.bytes;
        let shape = (slice.kind.value, start, end, slice.ty.as_deref());
        shapes.entry(shape).or_default().extend(slice.line);
    }
    let mut rows: Vec<Row> = Vec::new();
    for ((kind, start, end, ty), lines) in shapes {
        let title = kind.name();
        let has_room = |row: &Row| row.cells.last().is_none_or(|cell| cell.bytes.end <= start);
        let index = rows.iter().position(|r| r.title == title && has_room(r));
        let index = index.unwrap_or_else(|| {
            let cells = Vec::new();
            rows.push(Row { title, cells });
            rows.len() - 1
        });
        rows[index].cells.push(Cell {
            bytes: start..end,
            text: ty.unwrap_or_default().to_owned(),
            lines,
        });
    }
    rows
}

/// Draws the columns between `cuts`.
fn draw_band(rows: &[Row], cuts: &[u32]) -> String {
    let (first, last) = (cuts[0], cuts[cuts.len() - 1]);
    let x = |offset: u32| TITLE_WIDTH + COLUMN_WIDTH * cuts.partition_point(|&cut| cut < offset);
    let ruler: String = cuts.iter().map(|c| format!("{c:<COLUMN_WIDTH$}")).collect();
    let mut lines = vec![format!("{:TITLE_WIDTH$}{}", "bytes", ruler.trim_end())];
    for row in rows {
        let mut text = row.title.to_owned();
        let mut source_lines = BTreeSet::new();
        for cell in &row.cells {
            let Range { start, end } = cell.bytes;
            if start < last && end > first {
                let (left, right) = (x(start.max(first)), x(end.min(last)));
                let open = if start < first { '<' } else { '[' };
                let close = if end > last { '>' } else { ']' };
                let width = right - left - 2;
                text = format!("{text:left$}{open}{:-^width$.width$}{close}", cell.text);
                source_lines.extend(&cell.lines);
            }
        }
        if text != row.title {
            let width = x(last);
            let text = format!("{text:width$}  {}", name_lines(&source_lines));
            lines.push(text.trim_end().to_owned());
        }
    }
    lines.join("\n")
}

fn name_lines(lines: &BTreeSet<usize>) -> String {
    let named = Vec::from_iter(lines.iter().take(MAX_LINES_NAMED).map(usize::to_string));
    let named = named.join(", ");
    match lines.len() {
        0 => String::new(),
        1 => format!("line {named}"),
        2..=MAX_LINES_NAMED => format!("lines {named}"),
        count => format!("lines {named} and {} more", count - MAX_LINES_NAMED),
    }
}
