//! The options that commands and `test` lines share, made from the table of the passes' flags.

use clap::error::{Error, ErrorKind};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, Command, FromArgMatches, Id};
use cranelift_sroa::settings::{Flag, PASS_FLAGS, Settings, SettingsError};

const HEADING: &str = "Options of the pass";

/// The options of our passes: flags of a command, or words of a `test` line.
#[derive(Clone, Debug, Default)]
pub struct PassOptions {
    /// What the flags say.
    pub settings: Settings,
    /// Report on each slot and each call.
    pub remarks: bool,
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
        let args = Vec::from_iter(PASS_FLAGS.iter().map(argument));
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
        for flag in PASS_FLAGS {
            for value in matches.get_many::<String>(flag.name).unwrap_or_default() {
                flag.apply(&mut self.settings, value)
                    .map_err(|error| Error::raw(ErrorKind::ValueValidation, error))?;
            }
        }
        Ok(())
    }
}
