//! Shrinking a function that crashes the compiler.

use crate::codegen::compile;
use crate::fault::catch_panic;
use crate::input::PassOptions;
use crate::passes::prepare;
use crate::print::{print_compactly, print_function};
use anyhow::Result;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_reader::parse_functions;
use cranelift_sroa_check::reduce::reduce;
use std::slice;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(600);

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
    let first = compiler.crash(func)?;
    let crash_alike = |func: &Function| compiler.crash(func).filter(|m| gist(m).eq(gist(&first)));
    let still_fails = |functions: &mut Vec<Function>| crash_alike(&functions[0]).is_some();
    let func = reduce(vec![func.clone()], TIME_LIMIT, still_fails).remove(0);

    let compact = print_compactly(&func, "");
    let parsed = catch_panic(|| parse_functions(&compact));
    let message = parsed.ok().and_then(|parsed| crash_alike(&parsed.ok()?[0]));
    let (text, message) = match message {
        Some(message) => (compact, message),
        None => (print_function(&func), crash_alike(&func)?),
    };
    Some(Reduced {
        func,
        text,
        message,
    })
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

/// The words of a message that survive shrinking: those without digits, up to the operands of the
/// instruction that it quotes.
fn gist(message: &str) -> impl Iterator<Item = &str> {
    let start = message.split([',', ';', '\n']).next().unwrap_or_default();
    (start.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
}
