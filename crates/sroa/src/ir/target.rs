//! What the pass needs to know of the target, so that it emits only what the target lowers.

use cranelift_codegen::ir::{Endianness, Type, types};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::settings::ProbestackStrategy;

/// The frame of every target is aligned to 8 bytes, and that of s390x to no more.
pub const CERTAIN_ALIGN_SHIFT: u8 = 3;

/// Whether a callee gets its own copy of a struct argument. Pulley passes the bare pointer, and the
/// other backends take no struct arguments.
pub fn copies_struct_arguments(isa: &dyn TargetIsa) -> bool {
    isa.name() == "x64"
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    X64,
    Aarch64,
    Riscv64,
    S390x,
    Pulley,
}

/// The registers of one kind.
#[derive(Clone, Copy)]
pub struct Bank {
    /// How many the allocator can give out.
    pub registers: u32,
    /// How many of those a function can use without saving them in its frame.
    pub unsaved: u32,
    /// The frame space of one that is spilled, however narrow its value.
    pub spill_bytes: u32,
}

/// The bank of integers, and that of floats and vectors.
pub type Banks<T> = [T; 2];

#[derive(Clone, Copy)]
pub struct Target {
    pub backend: Backend,
    pub banks: Banks<Bank>,
    pub pointer: Type,
    pub order: Endianness,
    /// At `opt_level=none`, frontends count on every load reaching machine code.
    pub merges_loads: bool,
    /// Vector registers always exist and are the float registers.
    pub has_lanes: bool,
    /// See [`copies_struct_arguments`].
    pub copies_struct_arguments: bool,
    /// A frame of this size calls a function that the embedder must supply.
    pub probed_frame: Option<u64>,
}

impl Target {
    pub fn new(isa: &dyn TargetIsa) -> Self {
        let (order, flags) = (isa.endianness(), isa.flags());
        let backend = match isa.name() {
            "x64" => Backend::X64,
            "aarch64" => Backend::Aarch64,
            "riscv64" => Backend::Riscv64,
            "s390x" => Backend::S390x,
            _ => Backend::Pulley,
        };
        let banks = match backend {
            Backend::X64 => [(14, 9, 8), (16, 16, 16)],
            Backend::S390x => [(14, 6, 8), (32, 24, 16)],
            Backend::Riscv64 => [(26, 15, 8), (32, 20, 8)],
            Backend::Aarch64 | Backend::Pulley => [(26, 16, 8), (32, 24, 16)],
        };
        Self {
            backend,
            banks: banks.map(|(registers, unsaved, spill_bytes)| Bank {
                registers,
                unsaved,
                spill_bytes,
            }),
            pointer: isa.pointer_type(),
            order,
            merges_loads: flags.opt_level() != OptLevel::None,
            has_lanes: order == Endianness::Little && matches!(isa.name(), "x64" | "aarch64"),
            copies_struct_arguments: copies_struct_arguments(isa),
            probed_frame: (flags.enable_probestack()
                && flags.probestack_strategy() == ProbestackStrategy::Outline)
                .then(|| 1 << flags.probestack_size_log2().min(32)),
        }
    }

    /// Which of the [`Banks`] holds a value of `ty`, and for how many registers it counts.
    pub fn bank_of(self, ty: Type) -> (usize, u32) {
        let registers = match ty {
            types::I128 => 2,
            // Cranelift gives such a spill a byte for each bit of the register.
            _ if ty.is_vector() && self.backend == Backend::Riscv64 => 16,
            _ => 1,
        };
        (usize::from(!ty.is_int()), registers)
    }

    /// The frame that a value of `ty` takes if it is spilled.
    pub fn spill_bytes(self, ty: Type) -> u64 {
        let (bank, registers) = self.bank_of(ty);
        u64::from(registers * self.banks[bank].spill_bytes)
    }

    /// Whether a `bitcast` may change the lane count. Most backends ignore its byte order.
    pub fn can_reshape(self, order: Endianness) -> bool {
        self.order == Endianness::Little && order == Endianness::Little
    }

    /// Whether values of `ty`, stored in `order`, can be taken apart and put together.
    pub fn can_split(self, ty: Type, order: Endianness) -> bool {
        if ty.is_lane() {
            return true;
        }
        let has_own_lanes = ty.bytes() == 16 && ty.lane_type() != types::F16;
        !ty.is_dynamic_vector() && ty.bytes() <= 16 && (has_own_lanes || self.can_reshape(order))
    }
}

/// The narrowest integer type that holds `bytes`, of which there are at most 16.
pub fn int_type(bytes: u32) -> Type {
    match bytes {
        0..=1 => types::I8,
        2 => types::I16,
        3..=4 => types::I32,
        5..=8 => types::I64,
        _ => types::I128,
    }
}

/// Whether `ty` is one with which frontends move bytes of any meaning.
pub fn is_raw(ty: Type) -> bool {
    ty.is_int() || ty == types::I8X16
}

/// Whether `ty` fills a vector register.
pub fn is_full_vector(ty: Type) -> bool {
    ty.is_vector() && ty.bytes() == 16
}

/// The full vector of `lane`, which has at most 8 bytes.
pub fn vector_of(lane: Type) -> Type {
    lane.by(16 / lane.bytes())
        .expect("every small scalar is the lane of a full vector")
}
