//! A parsed CLIF file.

use super::undefined_names::define_names;
use super::{Source, SyntaxError, split_comment};
use crate::fault::Fault;
use crate::{in_function, target};
use anyhow::{Error, Result, anyhow, ensure};
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{Flags, FlagsOrIsa};
use cranelift_codegen::verify_function;
use cranelift_reader::{Comment, Details, IsaSpec, TestCommand, TestFile};
use cranelift_sroa_pipeline::name_of;
use std::ops::Range;

/// A parsed file, which knows the line of everything in it.
pub struct ClifFile<'a> {
    /// The functions, in the file's order. Other methods take an index into these.
    pub functions: Vec<Function>,
    /// One for each `target` line.
    pub targets: Vec<OwnedTargetIsa>,
    /// What the `set` lines say.
    pub flags: Flags,
    /// The text.
    pub source: &'a Source,
    pub(crate) commands: Vec<TestCommand<'a>>,
    pub(crate) preamble_comments: Vec<Comment<'a>>,
    pub(crate) details: Vec<Details<'a>>,
}

impl<'a> ClifFile<'a> {
    pub(super) fn new(source: &'a Source, file: TestFile<'a>) -> Self {
        let (functions, details) = file.functions.into_iter().unzip();
        let (flags, targets) = match file.isa_spec {
            IsaSpec::None(flags) => (flags, Vec::new()),
            IsaSpec::Some(targets) => (targets[targets.len() - 1].flags().clone(), targets),
        };
        let mut file = Self {
            functions,
            targets,
            flags,
            source,
            commands: file.commands,
            preamble_comments: file.preamble_comments,
            details,
        };
        if source.text().contains("userextname") {
            for index in 0..file.functions.len() {
                let end = (file.details.get(index + 1))
                    .map_or(source.line_count(), |next| next.location.line_number - 1);
                let lines = (file.function_line(index)..=end).map(|line| source.line(line));
                define_names(
                    &mut file.functions[index],
                    source.functions_before + index,
                    lines,
                );
            }
        }
        file
    }

    /// The indices of the functions with these names, or of all if there are none.
    pub fn choose(&self, names: &[String]) -> Result<Vec<usize>> {
        let wanted = Vec::from_iter(names.iter().map(|name| name_of(name)));
        for name in &wanted {
            let exists = self.functions.iter().any(|func| func.name == *name);
            ensure!(
                exists,
                "{}: there is no function {name}",
                self.source.name()
            );
        }
        let is_chosen =
            |&index: &usize| wanted.is_empty() || wanted.contains(&self.functions[index].name);
        Ok((0..self.functions.len()).filter(is_chosen).collect())
    }

    /// The line on which the function at `index` starts.
    pub fn function_line(&self, index: usize) -> usize {
        self.details[index].location.line_number
    }

    /// The line that defines `entity` of the function at `index`, unless a pass created it.
    pub fn entity_line(&self, index: usize, entity: impl Into<AnyEntity>) -> Option<usize> {
        let location = self.details[index].map.location(entity.into())?;
        Some(location.line_number)
    }

    /// The lines between the function at `index` and the next one or the end of the file.
    pub(crate) fn lines_after(&self, index: usize) -> Range<usize> {
        let end = match self.details.get(index + 1) {
            Some(next) => next.location.line_number,
            None => self.source.line_count() + 1,
        };
        let has_code = |&line: &usize| !split_comment(self.source.line(line)).0.trim().is_empty();
        let closing_brace = (self.function_line(index)..end).rfind(has_code);
        closing_brace.map_or(end, |line| line + 1)..end
    }

    /// The flags, and the target if there is just one: for work that needs no target.
    pub(crate) fn flags_or_isa(&self) -> FlagsOrIsa<'_> {
        match &self.targets[..] {
            [isa] => (&**isa).into(),
            _ => (&self.flags).into(),
        }
    }

    /// Whether a `test` line says that the functions need not verify.
    pub fn may_be_invalid(&self) -> bool {
        let mut kinds = self.commands.iter().map(|test| test.command);
        kinds.any(|kind| matches!(kind, "cat" | "print-cfg" | "verifier"))
    }

    /// Verifies every function, for work that needs no target.
    pub fn verify(&self) -> Result<()> {
        // A few instructions verify only with a target.
        self.verify_for(self.flags_or_isa())
            .or_else(|_| self.verify_for((&*target::of_file(self)?).into()))
    }

    /// Verifies every function for a target, or for flags alone.
    pub fn verify_for(&self, fisa: FlagsOrIsa) -> Result<()> {
        for (index, func) in self.functions.iter().enumerate() {
            in_function(index, &func.name, || Ok(verify_function(func, fisa)?))
                .map_err(|error| self.locate(error))?;
        }
        Ok(())
    }

    /// Adds the file's name to an error from work on its functions, and the line if it is known.
    pub fn locate(&self, error: Error) -> Error {
        let name = self.source.name();
        if error.is::<SyntaxError>() {
            return error;
        }
        let Some(fault) = error.downcast_ref::<Fault>() else {
            return anyhow!("{name}: {error:#}");
        };
        if fault.index >= self.details.len() {
            return anyhow!("{name}: {fault}");
        }
        let line = self.entity_line(fault.index, fault.entity);
        let line = line.unwrap_or_else(|| self.function_line(fault.index));
        anyhow!("{name}:{line}: {fault}")
    }
}
