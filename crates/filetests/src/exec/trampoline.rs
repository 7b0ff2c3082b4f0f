//! Calling a function of any signature, with its arguments and results in memory.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    AbiParam, Endianness, Function, InstBuilder, MemFlagsData, Signature, Type,
};
use cranelift_codegen::isa::TargetIsa;

/// Room for one argument or result.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub(super) struct Cell([u8; 16]);

pub(super) fn pack(args: &[DataValue], signature: &Signature) -> Vec<Cell> {
    let mut cells = vec![Cell::default(); args.len().max(signature.returns.len())];
    for (arg, cell) in args.iter().zip(&mut cells) {
        arg.write_to_slice_ne(&mut cell.0);
    }
    cells
}

pub(super) fn unpack(cells: &[Cell], signature: &Signature) -> Vec<DataValue> {
    (signature.returns.iter().zip(cells))
        .map(|(result, cell)| DataValue::read_from_slice_ne(&cell.0, result.value_type))
        .collect()
}

/// Builds `fn(callee, cells)`, which calls `callee` with the arguments in `cells` and writes the
/// results over them.
pub(super) fn build(signature: &Signature, isa: &dyn TargetIsa) -> Function {
    let pointer = isa.pointer_type();
    let mut func = Function::new();
    func.signature = Signature::new(isa.default_call_conv());
    func.signature.params = vec![AbiParam::new(pointer); 2];
    let sig_ref = func.import_signature(signature.clone());
    let block = func.dfg.make_block();
    let [callee, cells] = [(); 2].map(|()| func.dfg.append_block_param(block, pointer));
    let mut pos = FuncCursor::new(&mut func);
    pos.insert_block(block);

    let offsets = (0..).step_by(size_of::<Cell>());
    let mut args = Vec::new();
    for (param, offset) in signature.params.iter().zip(offsets.clone()) {
        let ty = param.value_type;
        args.push(pos.ins().load(ty, flags(ty), cells, offset));
    }
    // Rust expects the pinned register to be preserved, and Cranelift does not save it.
    let pinned = (isa.flags().enable_pinned_reg()).then(|| pos.ins().get_pinned_reg(pointer));
    let call = pos.ins().call_indirect(sig_ref, callee, &args);
    if let Some(pinned) = pinned {
        pos.ins().set_pinned_reg(pinned);
    }
    let results = pos.func.dfg.inst_results(call).to_vec();
    for (result, offset) in results.into_iter().zip(offsets) {
        let ty = pos.func.dfg.value_type(result);
        pos.ins().store(flags(ty), result, cells, offset);
    }
    pos.ins().return_(&[]);
    func
}

/// A `DataValue` holds the lanes of a vector in little-endian order on every host.
fn flags(ty: Type) -> MemFlagsData {
    let mut flags = MemFlagsData::trusted();
    if ty.is_vector() {
        flags.set_endianness(Endianness::Little);
    }
    flags
}
