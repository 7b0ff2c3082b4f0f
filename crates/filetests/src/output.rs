//! Writing a file without losing what it held.

use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path};

/// Replaces the contents of the file at `path`, or leaves them as they are and fails.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<()> {
    replace(path, contents).with_context(|| format!("{}: cannot write the file", path.display()))
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let (path, permissions) = match fs::metadata(path) {
        // A device or a pipe has no contents to lose, and must not be renamed over.
        Ok(old) if !old.is_file() => return fs::write(path, contents),
        Ok(old) => (fs::canonicalize(path)?, Some(old.permissions())),
        Err(_) => (path::absolute(path)?, None),
    };
    let folder = path.parent().unwrap_or(&path);
    let mut new = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    new.write_all(contents)?;
    if let Some(permissions) = permissions {
        new.as_file().set_permissions(permissions)?;
    }
    new.persist(path)?;
    Ok(())
}
