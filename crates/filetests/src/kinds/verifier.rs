//! `test verifier`: the errors are exactly those that `; error:` comments announce.

use super::check::{AtLine, Check};
use super::expect::directives;
use anyhow::bail;
use cranelift_codegen::verify_function;

pub(super) fn test(check: &Check) {
    let file = check.file;
    check.each_function(file.functions.clone(), |index, func| {
        let verdict = verify_function(&func, file.flags_or_isa());
        let mut errors = verdict.err().unwrap_or_default().0;
        for wanted in directives(check, index, "error:") {
            let found = errors.iter().position(|error| {
                error.location == wanted.entity && error.message.contains(wanted.text)
            });
            let Some(found) = found else {
                let actual: String = errors.iter().map(|error| format!("\n- {error}")).collect();
                let message = format!(
                    "expected the error `{}` on {}, got {} others{actual}",
                    wanted.text,
                    wanted.entity,
                    errors.len()
                );
                bail!(AtLine(file.source.line_of(wanted.text), message));
            };
            errors.remove(found);
        }
        if let Some(error) = errors.first() {
            let line = file.entity_line(index, error.location);
            let line = line.unwrap_or(file.function_line(index));
            bail!(AtLine(line, format!("unexpected error: {error}")));
        }
        Ok(())
    });
}
