//! Errors that belong to one function of a file.

use anyhow::{Result, anyhow};
use cranelift_codegen::CodegenError;
use cranelift_codegen::ir::UserFuncName;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::verifier::VerifierErrors;
pub use cranelift_sroa_check::catch_panic;
use std::fmt;

/// An error in one function, which [`ClifFile::locate`](crate::ClifFile::locate) gives a line.
#[derive(Debug)]
pub(crate) struct Fault {
    /// The function's position in its file.
    pub index: usize,
    pub name: UserFuncName,
    pub entity: AnyEntity,
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.message)
    }
}

impl std::error::Error for Fault {}

/// Does `work` on the function at `index` of a file, and blames that function for an error or a
/// panic, so that [`ClifFile::locate`](crate::ClifFile::locate) can give its line.
pub fn in_function<T>(
    index: usize,
    name: &UserFuncName,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    catch_panic(work).flatten().map_err(|error| {
        let verifier_errors = match error.downcast_ref() {
            Some(CodegenError::Verifier(errors)) => Some(errors),
            _ => error.downcast_ref::<VerifierErrors>(),
        };
        let (entity, message) = match verifier_errors.and_then(|errors| errors.0.first()) {
            Some(first) => (first.location, first.to_string()),
            None => (AnyEntity::Function, format!("{error:#}")),
        };
        anyhow!(Fault {
            index,
            name: name.clone(),
            entity,
            message,
        })
    })
}
