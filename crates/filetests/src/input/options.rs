//! The options that commands and `test` lines share, made from the table of the passes' flags.

use super::file::ClifFile;
use super::run_line::is_run_line;
use super::source::{Source, SyntaxError};
use clap::error::{Error, ErrorKind};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, Command, FromArgMatches, Id};
use cranelift_codegen::ir::UserFuncName;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::settings::{Flag, PASS_FLAGS, Settings, SettingsError};
use cranelift_sroa_pipeline::ModuleFile;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

const HEADING: &str = "Options of the pass";

/// The options of our passes: flags of a command, or words of a `test` line.
#[derive(Clone, Debug, Default)]
pub struct PassOptions {
    /// What the flags say.
    pub settings: Settings,
    /// Report on each slot and each call.
    pub remarks: bool,
    /// The flags that were given, but for `module`, as the words of a `test` line with a space before each.
    pub words: String,
    /// The file that says what a module would know.
    pub module: Option<PathBuf>,
    /// Functions that are reached from outside, whatever that file says.
    pub also_exported: Vec<UserFuncName>,
    /// The text of that file. A pipe can be read only once.
    module_text: Arc<OnceLock<Result<Source, String>>>,
}

impl PassOptions {
    /// These options, with every function exported that a run line of `file` calls.
    pub fn for_file(&self, file: &ClifFile) -> Self {
        let mut options = self.clone();
        for (func, details) in file.functions.iter().zip(&file.details) {
            if details
                .comments
                .iter()
                .any(|comment| is_run_line(comment.text))
            {
                options.also_exported.push(func.name.clone());
            }
        }
        options
    }

    /// What the `--module` file says; nothing if there is none.
    pub fn module_file(&self, isa: &dyn TargetIsa) -> anyhow::Result<ModuleFile> {
        let Some(path) = &self.module else {
            return Ok(ModuleFile::default());
        };
        let located = |message| SyntaxError {
            message,
            is_warning: false,
        };
        let read = || Source::read(path).map_err(|error| format!("{error:#}"));
        let source = self.module_text.get_or_init(read).as_ref();
        let source = source.map_err(|error| located(error.clone()))?;
        let mut module = ModuleFile::from_json(source.text(), isa.pointer_bytes())
            .map_err(|error| located(format!("{}:{error}", source.name())))?;
        if let Some(exports) = &mut module.facts.exports {
            exports.extend(self.also_exported.iter().cloned());
        }
        Ok(module)
    }
}

fn argument(flag: &'static Flag) -> Arg {
    let check = |text: &str| {
        flag.apply(&mut Settings::default(), text)?;
        Ok::<_, SettingsError>(text.to_owned())
    };
    let arg = Arg::new(flag.name).long(flag.name).help(flag.help);
    let arg = arg.help_heading(HEADING).value_parser(check);
    match flag.value {
        Some(value) => arg.value_name(value).action(ArgAction::Append),
        None => arg
            .action(ArgAction::Set)
            .num_args(0)
            .default_missing_value(""),
    }
}

impl Args for PassOptions {
    fn group_id() -> Option<Id> {
        Some("PassOptions".into())
    }

    fn augment_args(command: Command) -> Command {
        let mut args = Vec::from_iter(PASS_FLAGS.iter().map(argument));
        let module = Arg::new("module")
            .long("module")
            .value_name("FILE")
            .help_heading(HEADING);
        let help = "Read which functions are exported, and what constant data holds, from JSON";
        args.insert(
            1,
            module.help(help).value_parser(clap::value_parser!(PathBuf)),
        );
        let group = ArgGroup::new("PassOptions").multiple(true);
        command
            .group(group.args(args.iter().map(Arg::get_id)))
            .args(args)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for PassOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut options = Self::default();
        options.update_from_arg_matches(matches)?;
        Ok(options)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.module = matches.get_one("module").cloned().or(self.module.take());
        for flag in PASS_FLAGS {
            for value in matches.get_many::<String>(flag.name).unwrap_or_default() {
                flag.apply(&mut self.settings, value)
                    .map_err(|error| Error::raw(ErrorKind::ValueValidation, error))?;
                self.words += &match flag.value {
                    Some(_) => format!(" {}={value}", flag.name),
                    None => format!(" {}", flag.name),
                };
            }
        }
        Ok(())
    }
}
