//! Why a whole module could not be finished.

use cranelift_module::{FuncId, ModuleError};
use std::error::Error;
use std::fmt;

/// The error of [`WholeModule`](crate::WholeModule)'s ways to finish. It converts to a
/// `ModuleError`.
#[derive(Debug)]
#[non_exhaustive]
pub enum FinalizeError {
    /// These functions failed, and are not defined. All others are.
    Functions(Vec<FunctionError>),
    /// The wrapped module could not be finalized.
    Module(ModuleError),
}

/// The error that `define_function` would have given for one function.
#[derive(Debug)]
#[non_exhaustive]
pub struct FunctionError {
    /// The function.
    pub id: FuncId,
    /// Its symbol, or `u0:7` if it has none.
    pub name: String,
    /// What went wrong.
    pub error: ModuleError,
}

impl fmt::Display for FinalizeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Functions(errors) => {
                let lines = errors.iter().map(|it| format!("{}: {}", it.name, it.error));
                f.write_str(&Vec::from_iter(lines).join("\n"))
            }
            Self::Module(error) => error.fmt(f),
        }
    }
}

impl Error for FinalizeError {}

impl From<FinalizeError> for ModuleError {
    fn from(error: FinalizeError) -> Self {
        match error {
            FinalizeError::Module(error) => error,
            functions => Self::Backend(functions.into()),
        }
    }
}
