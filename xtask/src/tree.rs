//! A folder in memory, which is written without losing anything that we did not write.

use anyhow::{Context, Result, bail};
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Lists the files of a fork with their checksums, so that the next run knows them as its own.
const RECORD: &str = ".cranelift-sroa-fork";

#[derive(Default)]
pub struct Tree {
    /// By their paths inside the folder.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

impl Tree {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for path in files_in(folder) {
            let path = path?;
            files.insert(path.clone(), read(&folder.join(path))?);
        }
        Ok(Self { files })
    }

    /// Takes in the files of `other`, under `folder`.
    pub fn add(&mut self, folder: &Path, other: Tree) {
        let files = other.files.into_iter();
        self.files
            .extend(files.map(|(path, bytes)| (folder.join(path), bytes)));
    }

    /// Makes `folder` hold these files and no others. Those that are the same already keep their
    /// dates, so that cargo does not rebuild them.
    pub fn write(mut self, folder: &Path) -> Result<()> {
        let old = Self::read_own(folder)?;
        self.files.insert(".gitignore".into(), "*\n".into());
        let record = (self.files.iter()).map(|(path, bytes)| record_line(path, bytes) + "\n");
        let record = record.collect::<String>();

        for path in old.files.keys().filter(|it| !self.files.contains_key(*it)) {
            fs::remove_file(folder.join(path))?;
        }
        for (path, bytes) in &self.files {
            if old.files.get(path) != Some(bytes) {
                write(&folder.join(path), bytes)?;
            }
        }
        write(&folder.join(RECORD), record.as_bytes())
    }

    /// Reads `folder`, and fails at the first file that is not as an earlier run left it.
    fn read_own(folder: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        if !folder.exists() {
            return Ok(Self { files });
        }
        if !folder.is_dir() {
            bail!("{} is not a folder", folder.display());
        }
        let record = fs::read_to_string(folder.join(RECORD)).unwrap_or_default();
        let record: HashSet<_> = record.lines().collect();
        for path in files_in(folder) {
            let path = path?;
            if path == Path::new(RECORD) {
                continue;
            }
            let full = folder.join(&path);
            let bytes = (full.is_file() && !full.is_symlink()).then(|| read(&full));
            match bytes.transpose()? {
                Some(bytes) if record.contains(&*record_line(&path, &bytes)) => {
                    files.insert(path, bytes);
                }
                _ => bail!(
                    "{} holds `{}`, which this command did not write or which was changed since; \
                     move that away or choose another folder",
                    folder.display(),
                    path.display()
                ),
            }
        }
        Ok(Self { files })
    }
}

fn record_line(path: &Path, bytes: &[u8]) -> String {
    format!("{:08x} {}", crc32fast::hash(bytes), path.display())
}

/// The paths inside `folder` of all but its folders.
fn files_in(folder: &Path) -> impl Iterator<Item = Result<PathBuf>> {
    let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name();
    (entries.into_iter())
        .filter(|entry| !entry.as_ref().is_ok_and(|it| it.file_type().is_dir()))
        .map(move |entry| Ok(entry?.path().strip_prefix(folder)?.to_owned()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}
