//! Functions with the calls that are to be made to them, for any way of running code.

use super::executable::Executable;
use crate::fault::catch_panic;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use serde::{Deserialize, Serialize};

/// Functions, and the calls that are to be made to them.
pub struct Program<'a> {
    /// They are compiled by stock Cranelift.
    pub functions: Vec<Function>,
    /// Their target.
    pub isa: &'a dyn TargetIsa,
    /// The index of a function, and its arguments.
    pub calls: Vec<(usize, Vec<DataValue>)>,
}

/// The bits of the results of all calls of one program, one after the other.
pub type Results = Result<Vec<u128>, Failure>;

/// Why a program gives no results.
#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    /// Cranelift's error or panic.
    DoesNotCompile(String),
    /// How it ended.
    Crash(String),
}

impl Program<'_> {
    /// Runs it natively or on Pulley.
    ///
    /// # Safety
    ///
    /// As for [`Executable::call`].
    pub unsafe fn run_in_process(self) -> Results {
        let executable = Executable::new(self.functions, self.isa, &[]);
        let mut executable = executable.map_err(|e| Failure::DoesNotCompile(format!("{e:#}")))?;
        let bits = |value: DataValue| {
            let mut cell = [0; 16];
            value.write_to_slice_ne(&mut cell);
            u128::from_ne_bytes(cell)
        };
        let mut results = Vec::new();
        for (function, args) in &self.calls {
            // SAFETY: the caller answers for the functions.
            let values = catch_panic(|| unsafe { executable.call(*function, args) }).flatten();
            let values = values.map_err(|error| Failure::Crash(format!("{error:#}")))?;
            results.extend(values.into_iter().map(bits));
        }
        Ok(results)
    }
}
