//! Choosing and adjusting targets.

use crate::ClifFile;
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags, Value};
use cranelift_reader::{Location, ParseError, ParseOptionError, parse_option};
use target_lexicon::{BinaryFormat, HOST, Triple};

/// A target whose settings can still change.
pub struct Builder {
    isa: isa::Builder,
    shared: settings::Builder,
}

impl Builder {
    fn new(triple: Triple, flags: &Flags) -> Result<Self> {
        let isa = isa::lookup(triple.clone()).with_context(|| format!("target `{triple}`"))?;
        let mut shared = settings::builder();
        for flag in flags.iter() {
            shared.set(flag.name, &flag.value_string())?;
        }
        Ok(Self { isa, shared })
    }

    /// The target that `words` name as a `target` line does: a triple, then features.
    pub fn named(words: &str, flags: &Flags) -> Result<Self> {
        let mut words = words.split_whitespace();
        let name = words.next().context("the target has no name")?;
        let triple = name.parse().map_err(|e| anyhow!("target `{name}`: {e}"))?;
        words.try_fold(Self::new(triple, flags)?, Self::set)
    }

    /// A copy of `isa`.
    pub fn like(isa: &dyn TargetIsa) -> Result<Self> {
        Self::with_triple(isa, isa.triple().clone())
    }

    fn with_triple(isa: &dyn TargetIsa, triple: Triple) -> Result<Self> {
        let mut builder = Self::new(triple, isa.flags())?;
        for flag in isa.isa_flags() {
            builder.isa.set(flag.name, &flag.value_string())?;
        }
        Ok(builder)
    }

    /// A copy of `isa` for an object that `cc` links: position-independent, and in the host's
    /// format or else ELF if the triple names none.
    pub fn for_object(isa: &dyn TargetIsa) -> Result<Self> {
        let mut triple = isa.triple().clone();
        ensure!(!is_pulley(isa), "Pulley has no object format");
        if triple.binary_format == BinaryFormat::Unknown {
            if triple.architecture == HOST.architecture {
                triple = HOST;
            } else {
                triple.binary_format = BinaryFormat::Elf;
            }
        }
        Self::with_triple(isa, triple)?.set("is_pic")
    }

    /// Applies `NAME` or `NAME=VALUE`, a shared setting or one of the target's own.
    pub fn set(mut self, setting: &str) -> Result<Self> {
        match parse_option(setting, &mut self.shared, Location::default()) {
            Err(ParseOptionError::UnknownFlag { .. } | ParseOptionError::UnknownValue { .. }) => {
                parse_option(setting, &mut self.isa, Location::default())
            }
            known => known,
        }
        .map_err(|error| Error::msg(ParseError::from(error).message))?;
        Ok(self)
    }

    /// Applies each of `settings`.
    pub fn set_all(self, settings: &[String]) -> Result<Self> {
        (settings.iter().map(String::as_str)).try_fold(self, Self::set)
    }

    /// The target.
    pub fn finish(self) -> Result<OwnedTargetIsa> {
        Ok(self.isa.finish(Flags::new(self.shared))?)
    }
}

/// The host with no optional feature, so that results do not depend on the processor.
pub fn host(flags: &Flags) -> Result<OwnedTargetIsa> {
    Builder::new(HOST, flags)?.finish()
}

/// The host with every feature that this processor has.
pub fn native(flags: &Flags) -> Result<OwnedTargetIsa> {
    let mut builder = Builder::new(HOST, flags)?;
    cranelift_native::infer_native_flags(&mut builder.isa).map_err(Error::msg)?;
    builder.finish()
}

/// The one target that stands for `file`: its first for the host's architecture, or else its
/// first, or else the host.
pub fn of_file(file: &ClifFile) -> Result<OwnedTargetIsa> {
    let like_host = file.targets.iter().find(|isa| is_host(&***isa));
    match like_host.or(file.targets.first()) {
        Some(isa) => Ok(isa.clone()),
        None => host(&file.flags),
    }
}

/// The `set` and `target` lines that describe `isa`.
pub fn header(isa: &dyn TargetIsa) -> Result<String> {
    fn changed(values: Vec<Value>, defaults: Vec<Value>) -> impl Iterator<Item = String> {
        (values.into_iter().zip(defaults))
            .filter(|(value, default)| value.value_string() != default.value_string())
            .map(|(value, _)| format!("{}={}", value.name, value.value_string()))
    }
    let triple = isa.triple();
    let plain = Builder::new(triple.clone(), &Flags::new(settings::builder()))?.finish()?;
    let sets = changed(isa.flags().iter().collect(), plain.flags().iter().collect());
    let sets: String = sets.map(|setting| format!("set {setting}\n")).collect();
    let features = changed(isa.isa_flags(), plain.isa_flags());
    let features: String = features.map(|feature| format!(" {feature}")).collect();
    Ok(format!("{sets}target {triple}{features}\n"))
}

/// The form of `isa` whose code runs in this process. The error says why there is none.
pub fn runnable(isa: &dyn TargetIsa) -> Result<OwnedTargetIsa> {
    let builder = if is_pulley(isa) {
        ensure!(
            has_host_layout(isa),
            "the host has another pointer width or byte order"
        );
        Builder::like(isa)?
    } else {
        ensure!(is_host(isa), "the host is {}", HOST.architecture);
        let features = native(isa.flags())?.isa_flags();
        for (wanted, present) in isa.isa_flags().iter().zip(features) {
            let is_missing = wanted.as_bool() == Some(true) && present.as_bool() == Some(false);
            if is_missing && wanted.name.starts_with("has_") {
                bail!("the host lacks `{}`", wanted.name);
            }
        }
        Builder::with_triple(isa, HOST)?
    };
    builder
        .set("is_pic=false")?
        .set("use_colocated_libcalls=false")?
        .finish()
}

pub(crate) fn is_host(isa: &dyn TargetIsa) -> bool {
    // `riscv64` and `riscv64gc` are different architectures with one backend.
    let backend = |triple: &Triple| std::mem::discriminant(&triple.architecture);
    backend(isa.triple()) == backend(&HOST) && has_host_layout(isa)
}

pub(crate) fn is_pulley(isa: &dyn TargetIsa) -> bool {
    isa.name().starts_with("pulley")
}

/// Whether pointers and numbers lie in memory as they do on the host.
fn has_host_layout(isa: &dyn TargetIsa) -> bool {
    let triple = isa.triple();
    triple.pointer_width() == HOST.pointer_width() && triple.endianness() == HOST.endianness()
}
