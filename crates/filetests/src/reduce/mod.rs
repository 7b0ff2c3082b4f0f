//! Shrinking a function that crashes the compiler.
//!
//! Each mutation is tried on runs of instructions, from all of them down to single ones. A mutant
//! is kept if it is smaller, verifies, and crashes in the same way. Last, declarations are dropped
//! from the text, since a `Function` cannot lose an entity.

mod mutations;

use crate::{PassOptions, catch_panic, compile, prepare, print_function};
use anyhow::Result;
use cranelift_codegen::ir::{Function, Inst};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_reader::parse_functions;
use mutations::{MUTATIONS, Mutation, clean_up, insts, size};
use std::slice;

/// A small function that crashes the compiler.
pub struct Reduced {
    /// The function.
    pub func: Function,
    /// Its text, without the declarations that it can do without.
    pub text: String,
    /// The panic or the error.
    pub message: String,
}

/// Shrinks `func`, if it verifies and then makes the compiler panic or fail.
///
/// The compiler is stock Cranelift, after `passes` if there are any.
pub fn reduce_crash(
    func: &Function,
    isa: &dyn TargetIsa,
    passes: Option<&PassOptions>,
) -> Option<Reduced> {
    let compiler = Compiler { isa, passes };
    let mut reducer = Reducer {
        message: compiler.crash(func)?,
        func: func.clone(),
        compiler,
    };
    loop {
        let before = size(&reducer.func);
        for mutation in MUTATIONS {
            reducer.apply_everywhere(mutation);
        }
        if size(&reducer.func) == before {
            return Some(reducer.drop_declarations());
        }
    }
}

struct Compiler<'a> {
    isa: &'a dyn TargetIsa,
    passes: Option<&'a PassOptions>,
}

impl Compiler<'_> {
    fn crash(&self, func: &Function) -> Option<String> {
        catch_panic(|| verify_function(func, self.isa)).ok()?.ok()?;
        let error = catch_panic(|| self.compile(func.clone())).flatten().err()?;
        Some(format!("{error:#}"))
    }

    fn compile(&self, mut func: Function) -> Result<()> {
        if let Some(passes) = self.passes {
            prepare(slice::from_mut(&mut func), self.isa, passes)?;
        }
        compile(func, self.isa).map(drop)
    }
}

struct Reducer<'a> {
    compiler: Compiler<'a>,
    func: Function,
    message: String,
}

impl Reducer<'_> {
    fn apply_everywhere(&mut self, mutation: Mutation) {
        let mut run = insts(&self.func).len();
        while run > 0 {
            // From the end, so that uses go before their definitions.
            for chunk in insts(&self.func).rchunks(run) {
                self.apply(mutation, chunk);
            }
            run /= 2;
        }
    }

    fn apply(&mut self, mutation: Mutation, chunk: &[Inst]) {
        let mut mutant = self.func.clone();
        for &inst in chunk.iter().rev() {
            if mutant.layout.inst_block(inst).is_some() {
                mutation(&mut mutant, inst);
            }
        }
        clean_up(&mut mutant);
        if size(&mutant) < size(&self.func) && self.crashes_alike(&mutant) {
            self.func = mutant;
        }
    }

    fn crashes_alike(&mut self, mutant: &Function) -> bool {
        let message = self.compiler.crash(mutant);
        let alike = message.filter(|message| gist(message).eq(gist(&self.message)));
        alike.map(|message| self.message = message).is_some()
    }

    fn drop_declarations(mut self) -> Reduced {
        let text = print_function(&self.func);
        let mut lines: Vec<&str> = text.lines().collect();
        let end = lines.iter().position(|line| line.is_empty()).unwrap_or(0);
        for index in (1..end).rev() {
            let line = lines.remove(index);
            let parsed = catch_panic(|| parse_functions(&lines.join("\n")));
            if !matches!(parsed, Ok(Ok(funcs)) if self.crashes_alike(&funcs[0])) {
                lines.insert(index, line);
            }
        }
        if lines[1].is_empty() {
            lines.remove(1);
        }
        Reduced {
            text: lines.join("\n") + "\n",
            func: self.func,
            message: self.message,
        }
    }
}

/// The words of a message that survive shrinking: those without digits, up to the operands of the
/// instruction that it quotes.
fn gist(message: &str) -> impl Iterator<Item = &str> {
    let start = message.split([',', ';', '\n']).next().unwrap_or_default();
    (start.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
}
