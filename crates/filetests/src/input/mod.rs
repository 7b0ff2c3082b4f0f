//! From bytes to functions, with a file and a line in every error.

mod file;
mod limits;
mod old_syntax;
mod options;
mod run_line;
mod source;
mod undefined_names;
mod words;

pub use file::ClifFile;
pub use options::PassOptions;
pub use run_line::RunLine;
pub(crate) use run_line::is_run_line;
pub use source::Source;
pub(crate) use source::SyntaxError;
pub(crate) use undefined_names::spell;
pub(crate) use words::split_comment;
