//! Settings as words: the flags of `clif-util`, the words of a `test` line, and the environment
//! variable that the fork and the `Module` wrapper read.
//!
//! ```
//! use cranelift_sroa::settings::Settings;
//!
//! let mut settings = Settings::default();
//! settings.read("inline max-slot-size=64 --disable thread,fold")?;
//! assert!(settings.inline);
//! assert_eq!(settings.options.max_slot_size, 64);
//! # Ok::<(), cranelift_sroa::settings::SettingsError>(())
//! ```

mod flags;
mod values;

pub use flags::{ENVIRONMENT_FLAGS, Flag, PASS_FLAGS};
pub use values::{Pin, Settings, SettingsError};

use alloc::format;

/// The environment variable whose value [`Settings::read`] takes.
pub const VARIABLE: &str = "CRANELIFT_SROA";

impl Settings {
    /// Applies the words of `text` in order. Each is one of [`PASS_FLAGS`] or
    /// [`ENVIRONMENT_FLAGS`], with or without its dashes. A value follows `=` or is the next word,
    /// and may be in double quotes.
    pub fn read(&mut self, text: &str) -> Result<(), SettingsError> {
        let mut is_quoted = false;
        let is_gap = |c: char| {
            is_quoted ^= c == '"';
            c.is_whitespace() && !is_quoted
        };
        let mut words = text.split(is_gap).filter(|word| !word.is_empty());
        while let Some(word) = words.next() {
            let word = word.trim_start_matches('-');
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (word, None),
            };
            let mut flags = PASS_FLAGS.iter().chain(ENVIRONMENT_FLAGS);
            let Some(flag) = flags.find(|flag| flag.name == name) else {
                return Err(SettingsError(format!("there is no setting `{name}`")));
            };
            let value = match (flag.value, value) {
                (None, None) => "",
                (None, Some(_)) => return Err(SettingsError(format!("`{name}` takes no value"))),
                (Some(kind), value) => (value.or_else(|| words.next()))
                    .ok_or_else(|| SettingsError(format!("expected `{name}={kind}`")))?,
            };
            flag.apply(self, value.trim_matches('"'))
                .map_err(|error| SettingsError(format!("`{name}={value}`: {error}")))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{InlineHint, Pass};
    use alloc::string::{String, ToString};

    fn read(text: &str) -> Result<Settings, String> {
        let mut settings = Settings::default();
        settings.read(text).map_err(|error| error.to_string())?;
        Ok(settings)
    }

    #[test]
    fn every_spelling_means_the_same() {
        let plain = read("inline max-partitions=3").unwrap();
        assert_eq!(plain.options.max_partitions, 3);
        assert_eq!(read(" --inline\t--max-partitions 3\r\n"), Ok(plain));
        assert_eq!(read(""), Ok(Settings::default()));
        let dump = read("dump=\"a b=c.clif\" off").unwrap();
        assert_eq!(dump.dump.as_deref(), Some("a b=c.clif"));
        assert_eq!(dump.enabled, Some(false));
    }

    #[test]
    fn lists_add_up_and_disabling_wins() {
        let settings = read("disable=fold only=fold,promote only=thread").unwrap();
        let runs = |&&pass: &&Pass| !settings.options.disabled.contains(pass);
        let runs: alloc::vec::Vec<_> = Pass::ALL.iter().filter(runs).collect();
        assert_eq!(runs, [&Pass::Promote, &Pass::Thread]);

        let settings = read("always-inline=%f,g never-inline=g").unwrap();
        let hints = ["f", "g", "h"].map(|name| settings.inline_hint(name));
        let expected = [InlineHint::Always, InlineHint::Never, InlineHint::Auto];
        assert_eq!(hints, expected);
    }

    #[test]
    fn errors_name_the_word() {
        for (text, error) in [
            ("inlin", "there is no setting `inlin`"),
            ("inline=1", "`inline` takes no value"),
            ("limit", "expected `limit=N`"),
            ("limit=x", "`limit=x`: invalid digit found in string"),
            ("only=x", "`only=x`: there is no pass `x`; the passes are"),
            ("pin=f", "`pin=f`: expected a slot"),
        ] {
            let actual = read(text).unwrap_err();
            assert!(actual.starts_with(error), "{actual}");
        }
    }
}
