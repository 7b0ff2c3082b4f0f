//! `cat` and `print-cfg`.

use crate::console;
use anyhow::Result;
use cranelift_codegen::cfg_printer::CFGPrinter;
use cranelift_codegen::ir::Function;
use cranelift_sroa::Pass;
use cranelift_sroa_filetests::{Source, in_function, print_at};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// CLIF files, or `-` for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn cat(args: &Args) -> Result<()> {
    print_each(args, |index, func| print_at(func, Some(index)))
}

pub fn print_cfg(args: &Args) -> Result<()> {
    print_each(args, |_, func| CFGPrinter::new(func).to_string())
}

fn print_each(args: &Args, text_of: impl Fn(usize, &Function) -> String) -> Result<()> {
    let mut separator = "";
    for path in &args.files {
        let source = Source::read(path)?;
        let file = source.parse()?;
        for (index, func) in file.functions.iter().enumerate() {
            let text = in_function(index, &func.name, || Ok(text_of(index, func)));
            console::print(separator.to_owned() + &text.map_err(|error| file.locate(error))?)?;
            separator = "\n";
        }
        // Printing comes first, since it helps to understand a function that does not verify.
        if !file.may_be_invalid() {
            file.verify()?;
        }
    }
    Ok(())
}

pub fn passes() -> Result<()> {
    let width = Pass::ALL
        .iter()
        .map(|pass| pass.name().len())
        .max()
        .unwrap_or(0);
    let line = |pass: &Pass| format!("{:width$}  {pass}\n", pass.name());
    Ok(console::print(
        Pass::ALL.iter().map(line).collect::<String>(),
    )?)
}
