//! The kinds of test, and the targets for which each runs.

mod check;
mod compare;
mod domtree;
mod expect;
mod inline;
mod run;
mod transform;
mod verifier;

use crate::runner::{Event, Job};
use crate::{ClifFile, PassOptions, target};
use anyhow::{Result, anyhow, ensure};
use check::Check;
use clap::{Args, Parser};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::{TestCommand, TestOption};
use std::iter;
use std::path::Path;

/// A `test` line. Its words are parsed as the flags of a command are.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_subcommand = true)]
#[command(disable_help_flag = true)]
enum Kind {
    Cat,
    PrintCfg,
    Verifier,
    Domtree,
    AliasAnalysis,
    Inline {
        #[arg(long)]
        precise_output: bool,
        #[arg(long)]
        optimize: bool,
    },
    Optimize {
        #[arg(long)]
        precise_output: bool,
        #[command(flatten)]
        passes: OptionalPasses,
    },
    Compile {
        #[arg(long)]
        precise_output: bool,
        #[arg(long)]
        expect_fail: bool,
        #[command(flatten)]
        passes: OptionalPasses,
    },
    Sroa {
        #[arg(long)]
        precise_output: bool,
        #[arg(long = "remarks")]
        with_remarks: bool,
        #[command(flatten)]
        passes: PassOptions,
    },
    Check {
        #[arg(long)]
        pairs: bool,
        #[command(flatten)]
        passes: PassOptions,
    },
    Run(PassOptions),
    Interpret(PassOptions),
}

/// The pipeline is stock Cranelift unless the line says `sroa` or sets an option of the pass.
#[derive(Args)]
struct OptionalPasses {
    #[arg(long)]
    sroa: bool,
    #[command(flatten)]
    options: Option<PassOptions>,
}

impl OptionalPasses {
    fn wanted(self) -> Option<PassOptions> {
        self.options
            .or_else(|| self.sroa.then(PassOptions::default))
    }
}

impl Kind {
    fn of(command: &TestCommand, file: &Path) -> Result<Self> {
        let flags = command.options.iter().map(|option| match option {
            // A test does not know the folder that it is run from.
            TestOption::Value("module", path) => {
                format!(
                    "--module={}",
                    file.parent().unwrap_or(file).join(path).display()
                )
            }
            _ => format!("--{option}"),
        });
        let words = iter::once(command.command.to_owned()).chain(flags);
        Self::try_parse_from(words).map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().next().unwrap_or_default();
            let cause = cause.trim_start_matches("error: ").replace("--", "");
            anyhow!(cause.replace("subcommand", "kind of test"))
        })
    }
}

/// Runs each `test` line of `file`. Failures are sent as events; an error means a bad file.
pub(crate) fn run_test_lines(file: &ClifFile, job: &Job) -> Result<()> {
    let name = file.source.name();
    ensure!(
        !file.commands.is_empty(),
        "{name}:1: there is no `test` line"
    );
    for (index, command) in file.commands.iter().enumerate() {
        let line = header_line(file, "test", index);
        let title = format!("test {}", command.to_string().trim_end());
        let kind = Kind::of(command, Path::new(name))
            .map_err(|e| anyhow!("{name}:{line}: {title}: {e}"))?;
        let check = Check {
            file,
            title,
            line,
            job,
        };
        run_kind(kind, &check)?;
    }
    Ok(())
}

fn run_kind(kind: Kind, check: &Check) -> Result<()> {
    match kind {
        Kind::Cat => transform::cat(check),
        Kind::PrintCfg => transform::print_cfg(check),
        Kind::Verifier => verifier::test(check),
        Kind::Domtree => domtree::test(check)?,
        Kind::AliasAnalysis => transform::alias_analysis(check)?,
        Kind::Inline {
            precise_output,
            optimize,
        } => for_each_target(check, |check, isa| {
            inline::test(check, &*isa, precise_output, optimize)
        })?,
        Kind::Optimize {
            precise_output,
            passes,
        } => {
            let passes = passes.wanted();
            for_each_target(check, |check, isa| {
                transform::optimize(check, &*isa, passes.as_ref(), precise_output)
            })?
        }
        Kind::Compile {
            precise_output,
            expect_fail,
            passes,
        } => {
            let passes = passes.wanted();
            for_each_target(check, |check, isa| {
                transform::compile(check, &*isa, passes.as_ref(), precise_output, expect_fail)
            })?
        }
        Kind::Sroa {
            precise_output,
            with_remarks,
            mut passes,
        } => {
            passes.remarks = with_remarks;
            for_each_target(check, |check, isa| {
                transform::sroa(check, &*isa, &passes, precise_output)
            })?
        }
        Kind::Check { pairs, passes } => for_each_target(check, |check, isa| match pairs {
            true => compare::pairs(check, &*isa, &passes),
            false => compare::with_passes(check, &*isa, &passes),
        })?,
        Kind::Run(passes) => for_each_target(check, |check, isa| match target::runnable(&*isa) {
            Ok(isa) => run::compiled(check, &*isa, &passes),
            Err(reason) => {
                check.skip(reason);
                Ok(())
            }
        })?,
        Kind::Interpret(passes) => run::interpreted(check, &passes)?,
    }
    Ok(())
}

/// Runs `test` for each `target` line, or for the host if there is none.
fn for_each_target(
    check: &Check,
    test: impl Fn(&Check, OwnedTargetIsa) -> Result<()>,
) -> Result<()> {
    let file = check.file;
    if file.targets.is_empty() {
        return test(check, target::host(&file.flags)?);
    }
    for (index, isa) in file.targets.iter().enumerate() {
        let line = header_line(file, "target", index);
        let words: Vec<&str> = file.source.line(line).split_whitespace().collect();
        let triple = isa.triple().to_string();
        // `clif-util pass` replaces the file's targets.
        let target = match words[..] {
            ["target", name, ..] if name.parse().ok().as_ref() == Some(isa.triple()) => {
                words[1..].join(" ")
            }
            _ => triple,
        };
        test(&check.titled(format!("target {target}")), isa.clone())?;
    }
    Ok(())
}

/// The line of the header that is the `index`th to start with `keyword`, or else the first.
fn header_line(file: &ClifFile, keyword: &str, index: usize) -> usize {
    let first_word = |line| file.source.line(line).split_whitespace().next();
    let mut lines = (1..file.function_line(0)).filter(|&line| first_word(line) == Some(keyword));
    lines.nth(index).unwrap_or(1)
}

/// Checks the run lines of `file` natively: for its first target that is the host, or else for
/// this processor.
pub(crate) fn run_on_host(file: &ClifFile, job: &Job) -> Result<()> {
    let mut targets = file.targets.iter().filter(|isa| target::is_host(&***isa));
    let isa = match targets.find_map(|isa| target::runnable(&**isa).ok()) {
        Some(isa) => isa,
        None => target::runnable(&*target::native(&file.flags)?)?,
    };
    run_lines_only(file, job, "run", |check| {
        run::compiled(check, &*isa, &PassOptions::default())
    })
}

/// Checks the run lines of `file` in the interpreter.
pub(crate) fn interpret(file: &ClifFile, job: &Job) -> Result<()> {
    run_lines_only(file, job, "interpret", |check| {
        run::interpreted(check, &PassOptions::default())
    })
}

fn run_lines_only(
    file: &ClifFile,
    job: &Job,
    title: &str,
    run: impl Fn(&Check) -> Result<()>,
) -> Result<()> {
    if file.run_lines()?.is_empty() {
        file.verify()?;
        let name = file.source.name();
        Event::Skip(format!("{name}:1: there is no run line")).send();
        return Ok(());
    }
    run(&Check {
        file,
        title: title.to_owned(),
        line: 1,
        job,
    })
}
