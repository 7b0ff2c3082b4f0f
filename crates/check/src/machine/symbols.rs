//! The address space, and the names in it.

use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Endianness, ExternalName, Function, UserFuncName,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::calls::{declared_names, full_name};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Nothing lies at an address below this.
pub const NULL_PAGE: u64 = 4096;

/// What the executor must know of a target.
#[derive(Clone, Copy)]
pub struct Layout {
    pub(crate) pointer_bits: u32,
    pub(crate) order: Endianness,
    /// Elsewhere the callee gets the caller's pointer.
    copies_struct_arguments: bool,
}

impl Layout {
    /// That of `isa`.
    pub fn of(isa: &dyn TargetIsa) -> Self {
        Self {
            pointer_bits: isa.pointer_bits().into(),
            order: isa.endianness(),
            copies_struct_arguments: isa.name() == "x64",
        }
    }

    /// The size of the struct that a call copies for `param`, if it copies one.
    pub(crate) fn copied_size(self, param: &AbiParam) -> Option<u32> {
        match param.purpose {
            ArgumentPurpose::StructArgument(size) if self.copies_struct_arguments => Some(size),
            _ => None,
        }
    }

    pub(crate) fn word(self) -> usize {
        self.pointer_bits as usize / 8
    }

    pub(crate) fn wrap(self, address: u64) -> u64 {
        address & u64::MAX >> (64 - self.pointer_bits)
    }

    /// Where slots lie, and the logarithm of the unit in which they get room.
    pub(crate) fn stack(self) -> (Range<u64>, u32) {
        match self.pointer_bits {
            64 => (0x7a50 << 48..0x7a70 << 48, 34),
            _ => (0xc000_0000..0xe000_0000, 12),
        }
    }

    /// Where symbols start, and the logarithm of the distance between them.
    fn symbols(self) -> (u64, u32) {
        match self.pointer_bits {
            64 => (0x55 << 48, 32),
            _ => (0x8100_0000, 16),
        }
    }
}

/// The symbol of the function with this name: `name` for `%name`, and `uN:M` for itself.
pub fn symbol(name: &UserFuncName) -> String {
    name.to_string().trim_start_matches('%').to_owned()
}

/// The symbol that `func` means by `name`. A libcall has the name that the C library gives it.
pub(crate) fn imported_symbol(func: &Function, name: &ExternalName) -> String {
    match (full_name(func, name), name) {
        (Some(referent), _) => symbol(&referent),
        (_, ExternalName::LibCall(libcall)) => libcall.to_string().to_lowercase(),
        _ => name.display(None).to_string(),
    }
}

/// An address for each name of some functions. Programs that share these can be compared.
pub struct Symbols {
    pub(crate) layout: Layout,
    names: Vec<String>,
    indices: FxHashMap<String, usize>,
}

impl Symbols {
    /// The names that `functions` define or mention.
    pub fn new<'a>(layout: Layout, functions: impl IntoIterator<Item = &'a Function>) -> Self {
        let mut this = Self {
            layout,
            names: Vec::new(),
            indices: FxHashMap::default(),
        };
        for func in functions {
            this.add(symbol(&func.name));
            for name in declared_names(func) {
                this.add(imported_symbol(func, name));
            }
        }
        this
    }

    /// The address of `name`, which need not be new.
    pub(crate) fn add(&mut self, name: String) -> u64 {
        if !self.indices.contains_key(&name) {
            self.indices.insert(name.clone(), self.names.len());
            self.names.push(name.clone());
        }
        self.address(&name)
    }

    pub(crate) fn address(&self, name: &str) -> u64 {
        let (start, shift) = self.layout.symbols();
        (self.layout).wrap(start + ((self.indices[name] as u64) << shift))
    }

    /// The name whose address this is.
    pub fn name(&self, address: u64) -> Option<&str> {
        let (name, offset) = self.containing(address)?;
        (offset == 0).then_some(name)
    }

    /// The last name at or before `address`, and the offset from it.
    pub(crate) fn containing(&self, address: u64) -> Option<(&str, u64)> {
        let (start, shift) = self.layout.symbols();
        let distance = address.checked_sub(start)?;
        let name = self.names.get((distance >> shift) as usize)?;
        Some((name, distance & ((1 << shift) - 1)))
    }
}
