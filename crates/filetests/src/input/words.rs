//! The parts of a line of CLIF, for what must be known without the reader.

/// Splits a line into its code and its comment, which keeps the `;`.
pub(crate) fn split_comment(line: &str) -> (&str, &str) {
    let mut quoted = false;
    let start = line.bytes().position(|byte| {
        quoted ^= byte == b'"';
        byte == b';' && !quoted
    });
    line.split_at(start.unwrap_or(line.len()))
}

/// The keywords, entities and `%names` of a line, outside its comment and its strings.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> {
    let unquoted = split_comment(line).0.split('"').step_by(2);
    unquoted
        .flat_map(|code| code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '%'))
        .filter(|word| !word.is_empty())
}
