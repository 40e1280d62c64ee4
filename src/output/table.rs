use super::BOLD;

/// Rows in aligned columns, under a header. Cells must be printable already, and may be coloured.
pub(crate) fn table(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = header.into_iter().map(|cell| format!("{BOLD}{cell}{BOLD:#}")).collect();
    let rows: Vec<Vec<String>> = [header].into_iter().chain(rows).collect();
    let width = |cell: &String| anstream::adapter::strip_str(cell).map(|part| part.chars().count()).sum::<usize>();
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells: String = row
            .iter()
            .zip(&widths)
            .map(|(cell, full)| format!("{cell}{}", " ".repeat(full - width(cell) + 2)))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
