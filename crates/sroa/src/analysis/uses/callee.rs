//! Whom a call calls, and what the embedder or the table of leaves knows of that function.

use super::table::Setting;
use crate::callees::{Callee, Summary};
use crate::ir::leaves::Leaf;
use alloc::borrow::Cow;
use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, Inst, InstructionData, SigRef, Value,
};

#[derive(Clone, Copy)]
pub enum CallTarget {
    /// The callee of a direct call, or of an indirect one through `func_addr`.
    Named(FuncRef),
    /// Any other, with its address if that is a constant.
    Pointer(Option<u64>, SigRef),
}

impl CallTarget {
    /// `None` unless `call` is a call.
    pub fn of(
        func: &Function,
        call: Inst,
        constant: impl FnOnce(Value) -> Option<i64>,
    ) -> Option<Self> {
        let dfg = &func.dfg;
        let signature = match dfg.insts[call].analyze_call(&dfg.value_lists, &dfg.exception_tables)
        {
            CallInfo::Direct(callee, _) | CallInfo::DirectWithSig(callee, ..) => {
                return Some(Self::Named(callee));
            }
            CallInfo::Indirect(signature, _) => signature,
            CallInfo::NotACall => return None,
        };
        let pointer = dfg.inst_args(call)[0];
        let source = dfg.value_def(pointer).inst().map(|inst| dfg.insts[inst]);
        if let Some(InstructionData::FuncAddr { func_ref, .. }) = source
            && dfg.signatures[dfg.ext_funcs[func_ref].signature] == dfg.signatures[signature]
        {
            return Some(Self::Named(func_ref));
        }
        let mask = u64::MAX >> (64 - dfg.value_type(pointer).bits().min(64));
        let address = constant(pointer).map(|bits| bits as u64 & mask);
        Some(Self::Pointer(address, signature))
    }

    pub fn describe<'a>(self, func: &Function, setting: Setting<'a>) -> Callee<'a> {
        match self {
            Self::Named(callee) if func.dfg.ext_funcs[callee].patchable => Callee::default(),
            Self::Named(callee) => setting.callees.describe(func, callee),
            Self::Pointer(address, signature) => {
                (setting.callees).describe_indirect(address, &func.dfg.signatures[signature])
            }
        }
    }

    pub fn summary<'a>(self, func: &Function, setting: Setting<'a>) -> Option<Cow<'a, Summary>> {
        let known = self.describe(func, setting);
        let from_table = || Some(Cow::Owned(self.leaf(func, known, setting)?.summary()));
        known.summary.map(Cow::Borrowed).or_else(from_table)
    }

    /// Whether it never calls the code that is being compiled.
    pub fn is_leaf(self, func: &Function, setting: Setting) -> bool {
        if let Self::Named(callee) = self
            && let ExternalName::LibCall(_) = func.dfg.ext_funcs[callee].name
        {
            return true;
        }
        let known = self.describe(func, setting);
        known.is_leaf || self.leaf(func, known, setting).is_some()
    }

    fn leaf(self, func: &Function, known: Callee, setting: Setting) -> Option<Leaf> {
        match self {
            Self::Named(callee) => Leaf::of(func, callee, known, setting.target.pointer),
            Self::Pointer(..) => None,
        }
    }
}
