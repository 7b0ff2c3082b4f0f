//! The repository's `filetests` folder.

use crate::support::{BINARY, Run};
use assert_cmd::Command;
use std::path::Path;

#[test]
fn filetests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut command = Command::new(BINARY);
    Run::of(command.current_dir(root).args(["test", "filetests"])).ok();
}
