//! The input of a live module, as files that `clif-util` reads.

use super::symbols::{declared_name, function_name};
use crate::module_file::ModuleFile;
use cranelift_codegen::FxHashSet;
use cranelift_codegen::ir::{Function, UserExternalName, UserFuncName};
use cranelift_module::{FuncId, Module, ModuleDeclarations};
use cranelift_sroa::text;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub struct Dump {
    path: PathBuf,
    /// Each function is written as it comes, so that a crash leaves the one that caused it.
    file: File,
    pub functions: FxHashSet<FuncId>,
}

impl Dump {
    /// A second module of the process that asks for `x.clif` gets `x-2.clif`, and so on.
    pub fn create(path: &Path, module: &impl Module) -> io::Result<Self> {
        static ASKED_FOR: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let mut asked_for = ASKED_FOR.lock().expect("nothing panics with the lock");
        asked_for.push(path.into());
        let mut own = path.to_owned();
        if let number @ 2.. = asked_for.iter().filter(|&other| other == path).count() {
            let mut stem = path.file_stem().unwrap_or_default().to_owned();
            stem.push(format!("-{number}"));
            own.set_file_name(stem);
            own.add_extension(path.extension().unwrap_or_default());
        }
        let mut file = File::create(&own)?;
        file.write_all(text::header(module.isa()).as_bytes())?;
        Ok(Self {
            path: own,
            file,
            functions: FxHashSet::default(),
        })
    }

    pub fn write_function(
        &mut self,
        declarations: &ModuleDeclarations,
        id: FuncId,
        func: &Function,
    ) {
        self.functions.insert(id);
        let spell = |name: &UserExternalName| text::spell(name, declared_name(declarations, name));
        let mut func = func.clone();
        func.name = spelt(declarations, &function_name(id));
        let written = writeln!(self.file).and_then(|()| {
            self.file
                .write_all(text::function(&func, &spell).as_bytes())
        });
        complain(&self.path, written);
    }

    /// Writes `x.clif.json` anew. `facts` have the module's numbers for names.
    pub fn write_facts(&self, declarations: &ModuleDeclarations, facts: &ModuleFile) {
        let path = self.path.with_added_extension("json");
        let json = facts.to_json(|name| spelt(declarations, name));
        complain(&path, fs::write(&path, json));
    }
}

fn spelt(declarations: &ModuleDeclarations, name: &UserFuncName) -> UserFuncName {
    let Some(user) = name.get_user() else {
        return name.clone();
    };
    match text::spell(user, declared_name(declarations, user)).strip_prefix('%') {
        Some(symbol) => UserFuncName::testcase(symbol),
        None => name.clone(),
    }
}

/// A full disk is no reason for the compiler to fail, but whoever asked for the dump must know.
fn complain(path: &Path, written: io::Result<()>) {
    if let Err(error) = written {
        eprintln!("cranelift-sroa: cannot write {}: {error}", path.display());
    }
}
