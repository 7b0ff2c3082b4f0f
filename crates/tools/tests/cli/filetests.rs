//! The repository's `filetests` folder.

use std::path::Path;
use std::process::Command;

#[test]
fn filetests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let status = Command::new(env!("CARGO_BIN_EXE_clif-util"))
        .current_dir(root)
        .args(["test", "filetests"])
        .status()
        .unwrap();
    assert!(status.success(), "a filetest failed; see above");
}
