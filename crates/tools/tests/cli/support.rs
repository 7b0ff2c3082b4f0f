//! A scratch folder in which to run `clif-util`.

use assert_cmd::Command;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_clif-util");

/// A pair of fields in a slot, with every line that the commands look at.
pub const PAIR: &str = "\
;; The sum of a pair.
test run
set opt_level=speed
target x86_64
target aarch64

function %sum(i32, i32) -> i32 {
    ss0 = explicit_slot 8

block0(v0: i32, v1: i32):
    v2 = stack_addr.i64 ss0
    store notrap v0, v2
    store notrap v1, v2+4 ; The second field.
    v3 = load.i32 notrap v2
    v4 = load.i32 notrap v2+4
    v5 = iadd v3, v4
    return v5
}
; run: %sum(1, 2) == 3
; print: %sum(20, 22)
";

pub struct Scratch(TempDir);

/// What one command did.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder with `contents` in `a.clif`.
    pub fn with(contents: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write("a.clif", contents);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `clif-util` with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.current_dir(self.0.path());
        command.args(line.split_whitespace());
        command.timeout(Duration::from_secs(120));
        for variable in [
            "CRANELIFT_TEST_BLESS",
            "CLICOLOR_FORCE",
            "NO_COLOR",
            "RUST_LOG",
        ] {
            command.env_remove(variable);
        }
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts exit status 1 without a panic, and that each of `parts` is in the output.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) {
        let output = self.stdout + &self.stderr;
        assert_eq!(self.status, Some(1), "{output}");
        assert!(!output.contains("panicked"), "{output}");
        assert_has(&output, parts);
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// `text` with `from` replaced, which must be in it.
#[track_caller]
pub fn edited(text: &str, from: &str, to: &str) -> String {
    assert_has(text, &[from]);
    text.replacen(from, to, 1)
}

/// What `sroa --json` with these options says about `text`.
pub fn json(text: &str, options: &str) -> serde_json::Value {
    let output = Scratch::with(text).run(&format!("sroa a.clif --json {options}"));
    serde_json::from_str(&output.ok()).unwrap()
}
