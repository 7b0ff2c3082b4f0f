//! What it costs to compute a pure value again.

use crate::ir::constant::literal;
use crate::ir::memory::has_effects;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Opcode, Value};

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
            // These have guards of their own, or must stay behind their branch.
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
        [result] if !dfg.value_type(result).is_dynamic_vector() => Some((result, cost)),
        _ => None,
    }
}
