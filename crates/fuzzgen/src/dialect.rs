//! The part of CLIF that stock Cranelift compiles for one target.

use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::verify_function;
use cranelift_reader::parse_functions;
use cranelift_sroa_check::machine::memory_type;
use cranelift_sroa_filetests::{catch_panic, compile};
use std::collections::HashMap;
use std::sync::Mutex;

const TYPES: [Type; 23] = [
    I8, I16, I32, I64, I128, F16, F32, F64, F128, I8X16, I16X8, I32X4, I64X2, F16X8, F32X4, F64X2,
    I8X8, I16X4, I32X2, F32X2, I8X4, I16X2, I8X2,
];

/// The opcodes that extend or truncate, with their types in a register.
const RESIZING: [(Opcode, &[Type]); 15] = [
    (Opcode::Uload8, &[I16, I32, I64]),
    (Opcode::Sload8, &[I16, I32, I64]),
    (Opcode::Istore8, &[I16, I32, I64]),
    (Opcode::Uload16, &[I32, I64]),
    (Opcode::Sload16, &[I32, I64]),
    (Opcode::Istore16, &[I32, I64]),
    (Opcode::Uload32, &[I64]),
    (Opcode::Sload32, &[I64]),
    (Opcode::Istore32, &[I64]),
    (Opcode::Uload8x8, &[I16X8]),
    (Opcode::Sload8x8, &[I16X8]),
    (Opcode::Uload16x4, &[I32X4]),
    (Opcode::Sload16x4, &[I32X4]),
    (Opcode::Uload32x2, &[I64X2]),
    (Opcode::Sload32x2, &[I64X2]),
];

/// One kind of load or store.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Access {
    pub opcode: Opcode,
    pub register: Type,
    pub memory: Type,
    /// The byte order in its flags.
    pub order: Option<Endianness>,
}

impl Access {
    /// A `load` or `store` in the target's byte order.
    pub fn plain(opcode: Opcode, ty: Type) -> Self {
        Self {
            opcode,
            register: ty,
            memory: ty,
            order: None,
        }
    }

    /// A function body that does this access and keeps its value alive.
    fn probe(self) -> String {
        let Self {
            opcode, register, ..
        } = self;
        let order = match self.order {
            Some(Endianness::Big) => "big",
            Some(Endianness::Little) => "little",
            None => "",
        };
        let suffix = if names_result_type(opcode) {
            format!(".{register}")
        } else {
            String::new()
        };
        if opcode.can_load() {
            format!("v1 = {opcode}{suffix} notrap {order} v0\n store v1, v0+16")
        } else {
            format!("v1 = load.{register} v0\n {opcode} notrap {order} v1, v0+16")
        }
    }
}

/// Whether a load's controlling type is that of its result, and not that of its address.
pub(crate) fn names_result_type(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Load | Uload8 | Sload8 | Uload16 | Sload16)
}

/// What the generator may use. Types and accesses are found by asking the backend.
pub(crate) struct Dialect {
    pub pointer: Type,
    /// No slot is more aligned than this, whatever it asks for.
    pub stack_align: u32,
    /// The types that can be loaded and stored.
    pub types: Vec<Type>,
    /// Those of them that can also be made from integers and turned into integers.
    pub convertible: Vec<Type>,
    pub loads: Vec<Access>,
    pub stores: Vec<Access>,
    pub atomics: bool,
    pub spectre_guards: bool,
    pub struct_arguments: bool,
    /// Code can call the C library, and reach its own functions by far calls.
    pub far_calls: bool,
    /// There is an unwinder to throw exceptions with.
    pub throws: bool,
    /// The answers of [`Dialect::has_operation`] so far.
    operations: Mutex<HashMap<String, bool>>,
    /// A run that traps can be told from one that crashes, and leaves its memory to be seen.
    pub traps: bool,
}

impl Dialect {
    pub fn of(isa: &dyn TargetIsa, in_process: bool) -> Self {
        let pointer = isa.pointer_type();
        let compiles = |body: &str| compiles(isa, body);
        let is_pulley = isa.name().starts_with("pulley");

        let mut types = TYPES.to_vec();
        types.retain(|&ty| compiles(&Access::plain(Opcode::Load, ty).probe()));
        let mut convertible = types.clone();
        convertible.retain(|&ty| compiles(&conversion_probe(ty)));

        // The other backends ignore the byte order of some accesses without a word.
        let mut orders = vec![None, Some(isa.endianness())];
        if is_pulley || isa.name() == "s390x" {
            orders = vec![None, Some(Endianness::Little), Some(Endianness::Big)];
        }
        let plain = (types.iter()).flat_map(|&ty| [(Opcode::Load, ty), (Opcode::Store, ty)]);
        let resizing = (RESIZING.iter())
            .flat_map(|&(opcode, registers)| registers.iter().map(move |&ty| (opcode, ty)));
        let (loads, stores) = (plain.chain(resizing))
            .flat_map(|(opcode, register)| {
                orders.iter().map(move |&order| Access {
                    opcode,
                    register,
                    memory: memory_type(opcode, register),
                    order,
                })
            })
            .filter(|access| compiles(&access.probe()))
            .partition(|access| access.opcode.can_load());

        Self {
            pointer,
            stack_align: if isa.name() == "s390x" { 8 } else { 16 },
            types,
            convertible,
            loads,
            stores,
            atomics: !is_pulley,
            spectre_guards: !is_pulley,
            struct_arguments: isa.name() == "x64",
            far_calls: !is_pulley,
            throws: in_process && !is_pulley,
            operations: Mutex::default(),
            traps: in_process,
        }
    }

    /// Whether `isa` has `operation`, which is an instruction up to its operands, for these types.
    pub fn has_operation(&self, isa: &dyn TargetIsa, operation: &str, operands: &[Type]) -> bool {
        let names = ["v1", "v2", "v3"][..operands.len()].join(", ");
        // A load that has a second use cannot be fused.
        let loads = (1..)
            .zip(operands)
            .map(|(n, ty)| format!("v{n} = load.{ty} v0+{}\n store v{n}, v0\n", 16 * n));
        let body = format!(
            "{}v9 = {operation} {names}\nstore v9, v0",
            loads.collect::<String>()
        );
        let mut known = self.operations.lock().expect("probes do not unwind");
        *known
            .entry(body)
            .or_insert_with_key(|body| compiles(isa, body))
    }
}

/// Whether `body` verifies and compiles, with an address in `v0`.
fn compiles(isa: &dyn TargetIsa, body: &str) -> bool {
    let pointer = isa.pointer_type();
    let text = format!("function %probe({pointer}) {{\nblock0(v0: {pointer}):\n{body}\nreturn\n}}");
    let compile = || {
        let func = parse_functions(&text)?.remove(0);
        verify_function(&func, isa)?;
        compile(func, isa)
    };
    catch_panic(compile).flatten().is_ok()
}

/// The instructions with which the generator makes a value of type `ty`, and takes it apart.
fn conversion_probe(ty: Type) -> String {
    let (lane, integer) = (ty.lane_type(), ty.as_int());
    if ty.is_vector() {
        format!(
            "v1 = load.{lane} v0\n v2 = splat.{ty} v1\n v3 = load.{ty} v0\n
             v4 = insertlane v3, v1, 1\n v5 = extractlane v3, 1\n
             store v2, v0\n store v4, v0+16\n store v5, v0+32"
        )
    } else {
        format!(
            "v1 = load.{integer} v0\n v2 = load.{ty} v0\n
             v3 = bitcast.{ty} v1\n v4 = bitcast.{integer} v2\n
             store v3, v0\n store v4, v0+16"
        )
    }
}
