//! What it costs to compute a pure value again.

use crate::ir::constant::literal;
use crate::ir::memory::has_effects;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Opcode, Value, types};

/// From this cost on, a spill and a reload are cheaper.
pub const WORTH_A_SPILL: u8 = 8;

/// The result of `inst` and about its cycles, if Cranelift is free to move it. What Cranelift makes
/// again wherever it is used, or folds into its user, costs nothing.
#[inline]
pub fn pure_result(dfg: &DataFlowGraph, inst: Inst) -> Option<(Value, u8)> {
    use InstructionData as Data;
    use Opcode::*;
    let cost = match dfg.insts[inst] {
        Data::Load { .. } | Data::Store { .. } | Data::Jump { .. } | Data::Brif { .. } => {
            return None;
        }
        Data::UnaryImm { .. }
        | Data::StackAddr { .. }
        | Data::UnaryIeee32 { .. }
        | Data::UnaryIeee64 { .. } => 0,
        Data::IntCompare { .. } | Data::FloatCompare { .. } => 0,
        Data::Binary {
            opcode: Iadd | Isub | Band | Bor | Bxor,
            args,
        } if args.iter().any(|&arg| literal(dfg, arg).is_some()) => 0,
        ref data => match data.opcode() {
            // These have workarounds of their own, or must stay behind their branch.
            TlsValue | SelectSpectreGuard => return None,
            opcode if has_effects(opcode) => return None,
            Ireduce | Bnot | Iconcat | Bitcast => 0,
            Fdiv | Sqrt => 12,
            Imul | Umulhi | Smulhi | Fadd | Fsub | Fmul | Fma | Fpromote | Fdemote
            | FcvtFromSint | FcvtFromUint => 3,
            FcvtToSintSat | FcvtToUintSat | Fmin | Fmax | Ceil | Floor | Trunc | Nearest => 6,
            _ => 1,
        },
    };
    match *dfg.inst_results(inst) {
        [result] if is_lowered_alone(dfg, inst, result) => Some((result, cost)),
        _ => None,
    }
}

/// Backends take some operations on other types only as part of a pattern, or count on the optimiser
/// to remove them. A pin or a hidden operand would break that.
#[inline]
fn is_lowered_alone(dfg: &DataFlowGraph, inst: Inst, result: Value) -> bool {
    use Opcode::*;
    use types::*;
    let is_basic = matches!(
        dfg.insts[inst].opcode(),
        Iadd | Isub
            | Band
            | Bor
            | Bxor
            | Fadd
            | Fsub
            | Fmul
            | Fdiv
            | Sqrt
            | Splat
            | Extractlane
            | Bitcast
    );
    let fits = |&value: &Value| match dfg.value_type(value) {
        I8 | I16 | I32 | I64 | F32 | F64 => true,
        I8X16 | I16X8 | I32X4 | I64X2 | F32X4 | F64X2 => is_basic,
        _ => false,
    };
    fits(&result) && dfg.inst_args(inst).iter().all(fits)
}
