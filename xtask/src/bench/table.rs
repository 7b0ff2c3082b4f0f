//! Tables that can be pasted into the manual.

use comfy_table::{CellAlignment, Table, presets};

/// A Markdown table whose first column holds names, and whose others hold figures.
pub fn new<T: ToString>(header: impl IntoIterator<Item = T>) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN);
    table.set_header(header.into_iter().collect::<Vec<_>>());
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}
