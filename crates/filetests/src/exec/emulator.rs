//! Running code for another architecture: many programs go into one object, which the cross `gcc`
//! links and `qemu-user` runs.

use super::program::{Failure, Program, Results};
use crate::codegen::{Compiled, compile};
use crate::fault::catch_panic;
use crate::{link, object};
use anyhow::{Context, Result, ensure};
use cranelift_codegen::ir::{ExternalName, Function, UserFuncName};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_object::ObjectModule;
use cranelift_reader::parse_functions;
use cranelift_sroa::calls::full_name;
use std::collections::HashSet;
use std::iter;
use std::process::Command;

/// How long one program may run.
const SECONDS: u32 = 3;

/// The bytes for each argument or result, which lies in them in little-endian order.
const CELL: usize = 16;

/// The linker and the emulator of one architecture.
pub struct Emulator {
    linker: String,
    qemu: String,
    cpu: &'static str,
}

impl Emulator {
    /// The one for `isa`, if there is any.
    pub fn for_isa(isa: &dyn TargetIsa) -> Option<Self> {
        let cpu = match isa.name() {
            "aarch64" | "s390x" => "max",
            "riscv64" => "rv64,v=true,vlen=128,vext_spec=v1.0,Zfh=true",
            _ => return None,
        };
        Some(Self {
            linker: format!("{}-linux-gnu-gcc", isa.name()),
            qemu: format!("qemu-{}", isa.name()),
            cpu,
        })
    }

    /// Fails unless both tools can be run.
    pub fn check_installed(&self) -> Result<()> {
        for tool in [&self.linker, &self.qemu] {
            let answer = Command::new(tool).arg("--version").output();
            answer.with_context(|| {
                format!("cannot run `{tool}`; docs/testing.md lists the packages")
            })?;
        }
        Ok(())
    }

    /// Runs each program. One that fails spares the others.
    pub fn run(&self, isa: &OwnedTargetIsa, programs: Vec<Program>) -> Result<Vec<Results>> {
        let mut module = object::new(isa.clone(), "programs")?;
        let mut results = Vec::new();
        // The index of each program that compiles, and the number of its results.
        let mut runs = Vec::new();
        for (index, program) in programs.into_iter().enumerate() {
            let counts = program
                .calls
                .iter()
                .map(|call| program.functions[call.0].signature.returns.len());
            let count: usize = counts.sum();
            results.push(
                match catch_panic(|| compile_program(program, index)).flatten() {
                    Ok(compiled) => {
                        define(&mut module, &compiled)?;
                        runs.push((index, count));
                        Ok(Vec::new())
                    }
                    Err(error) => Err(Failure::DoesNotCompile(format!("{error:#}"))),
                },
            );
        }
        define(&mut module, &[compile(main_function(&runs)?, &**isa)?])?;

        let folder = tempfile::tempdir()?;
        let executable = folder.path().join("programs");
        // A program that needs a missing symbol crashes when it runs, and spares the others.
        let arguments = ["-static", "-Wl,--unresolved-symbols=ignore-all"];
        object::link(module, &self.linker, &arguments, &executable)?;
        let mut done = 0;
        while done < runs.len() {
            let mut qemu = Command::new(&self.qemu);
            qemu.current_dir(&folder)
                .args(["-cpu", self.cpu])
                .arg(&executable);
            let output = qemu.args(iter::repeat_n("skip", done)).output()?;
            let mut cells = output.stdout.as_chunks::<CELL>().0;
            for &(index, count) in &runs[done..] {
                done += 1;
                // The extra cell shows that the program has ended.
                let Some(own) = cells.split_off(..count + 1) else {
                    results[index] =
                        Err(Failure::Crash(format!("it ended with {}", output.status)));
                    break;
                };
                results[index] = Ok(own[..count]
                    .iter()
                    .copied()
                    .map(u128::from_le_bytes)
                    .collect());
            }
        }
        Ok(results)
    }
}

/// Compiles the functions under names of their own, and `%runINDEX`, which makes the calls.
fn compile_program(mut program: Program, index: usize) -> Result<Vec<Compiled>> {
    let defined: HashSet<_> = program
        .functions
        .iter()
        .map(|func| func.name.clone())
        .collect();
    let renamed = |name: &UserFuncName| format!("p{index}_{}", link::symbol(name));
    for func in &mut program.functions {
        let is_named = matches!(func.name, UserFuncName::Testcase(_));
        ensure!(
            is_named,
            "only functions with a `%name` can be linked together"
        );
        func.name = UserFuncName::testcase(renamed(&func.name));
        for callee in func.dfg.ext_funcs.keys() {
            let name = full_name(func, &func.dfg.ext_funcs[callee].name);
            if let Some(name) = name.filter(|name| defined.contains(name)) {
                func.dfg.ext_funcs[callee].name = ExternalName::testcase(renamed(&name));
            }
        }
    }
    let driver = driver(&program, index)?;
    let functions = program.functions.into_iter().chain([driver]);
    functions.map(|func| compile(func, program.isa)).collect()
}

fn define(module: &mut ObjectModule, compiled: &[Compiled]) -> Result<()> {
    let functions: Vec<Function> = compiled
        .iter()
        .map(|compiled| compiled.func.clone())
        .collect();
    let ids = link::declare(module, &functions)?;
    iter::zip(ids, compiled)
        .try_for_each(|(id, compiled)| link::define_compiled(module, id, compiled))
}

/// Passes arguments and results through one cell, and writes each result to standard output.
fn driver(program: &Program, index: usize) -> Result<Function> {
    let mut numbers = 4..;
    let mut fresh = || format!("v{}", numbers.next().unwrap_or_default());
    let (mut imports, mut body) = (String::new(), String::new());
    for (call, (callee, args)) in (2..).zip(&program.calls) {
        let Function { name, stencil, .. } = &program.functions[*callee];
        imports += &format!("fn{call} = colocated {name}{}\n", stencil.signature);
        let mut values = Vec::new();
        for (arg, param) in args.iter().zip(&stencil.signature.params) {
            let mut cell = [0; CELL];
            match arg.ty().is_vector() {
                true => arg.write_to_slice_ne(&mut cell),
                false => arg.write_to_slice_le(&mut cell),
            }
            for (offset, half) in [0, 8].iter().zip(cell.as_chunks().0) {
                let (value, bits) = (fresh(), i64::from_le_bytes(*half));
                body +=
                    &format!("{value} = iconst.i64 {bits}\n store little {value}, v0+{offset}\n");
            }
            let value = fresh();
            body += &format!("{value} = load.{} little v0\n", param.value_type);
            values.push(value);
        }
        let results: Vec<String> = stencil.signature.returns.iter().map(|_| fresh()).collect();
        let equals = if results.is_empty() { "" } else { "=" };
        body += &format!(
            "{} {equals} call fn{call}({})\n",
            results.join(", "),
            values.join(", ")
        );
        for result in results {
            body += &format!(
                "store v3, v0\n store v3, v0+8\n store little {result}, v0\n call fn0(v1, v0, v2)\n"
            );
        }
    }
    parse_one(&format!(
        "function %run{index}() system_v {{
             ss0 = explicit_slot {CELL}, align = 16
             fn0 = %write(i64, i64, i64) system_v
             {imports}
         block0:
             v0 = stack_addr.i64 ss0
             v1 = iconst.i64 1
             v2 = iconst.i64 {CELL}
             v3 = iconst.i64 0
             {body}
             call fn0(v1, v0, v2)
             return
         }}"
    ))
}

/// Runs the programs in order, less one at the start for each argument on the command line.
fn main_function(runs: &[(usize, usize)]) -> Result<Function> {
    let (mut imports, mut blocks, mut table) = (String::new(), String::new(), String::new());
    for (number, (index, _)) in (1..).zip(runs) {
        imports += &format!("fn{number} = colocated %run{index}() system_v\n");
        blocks += &format!(
            "block{number}:\n call fn0(v1)\n call fn{number}()\n jump block{}\n",
            number + 1
        );
        table += &format!(", block{number}");
    }
    let last = runs.len() + 1;
    parse_one(&format!(
        "function %main(i32) -> i32 system_v {{
             fn0 = %alarm(i64) system_v
             {imports}
         block0(v0: i32):
             v1 = iconst.i64 {SECONDS}
             br_table v0, block{last}, [block{last}{table}]
         {blocks}
         block{last}:
             v2 = iconst.i32 0
             return v2
         }}"
    ))
}

fn parse_one(text: &str) -> Result<Function> {
    Ok(parse_functions(text)?.remove(0))
}
