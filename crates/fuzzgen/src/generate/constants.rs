//! What a module knows: which functions are local, and what its read-only data holds.
//!
//! Each function has data of its own, an object and a table. The table points into the object, and
//! to some of the later functions.

use super::Generator;
use super::calls::Prototype;
use super::places::{Base, Place};
use super::shape::Shape;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, GlobalValueData, InstBuilder, MemFlagsData, Type, UserFuncName, Value,
};
use cranelift_sroa_pipeline::{ConstantData, DataPointer, ModuleFacts};
use fastrand::Rng;

/// The bytes before the object in its data, so that a pointer to it has an addend.
const LEAD: u32 = 16;

fn object_name(function: usize) -> String {
    format!("object{function}")
}

fn table_name(function: usize) -> String {
    format!("table{function}")
}

/// The shape of the object of a function.
fn object_shape(function: usize, shapes: &[Shape]) -> usize {
    function % shapes.len()
}

pub(super) fn facts(
    rng: &mut Rng,
    has_data: bool,
    shapes: &[Shape],
    prototypes: &[Prototype],
    pointer: Type,
) -> ModuleFacts {
    let name = |prototype: &Prototype| UserFuncName::testcase(&prototype.name);
    let mut facts = ModuleFacts::default();
    if rng.u8(..3) > 0 {
        let others = prototypes[1..].iter().filter(|_| rng.u8(..6) == 0);
        facts.exports = Some(others.chain(&prototypes[..1]).map(name).collect());
    }
    if rng.u8(..4) == 0 {
        facts.inline_only = prototypes[1..]
            .iter()
            .filter(|_| rng.bool())
            .map(name)
            .collect();
    }
    for function in (0..prototypes.len()).filter(|_| has_data) {
        let size = LEAD + shapes[object_shape(function, shapes)].size;
        let mut object = ConstantData::default();
        object.bytes.resize(size.next_multiple_of(8) as usize, 0);
        rng.fill(&mut object.bytes);

        let object_name = UserFuncName::testcase(object_name(function));
        let callees = prototypes[function + 1..].iter().filter(|_| rng.bool());
        let targets = callees.map(|callee| (name(callee), 0));
        let targets = [(object_name.clone(), LEAD.into())]
            .into_iter()
            .chain(targets);
        let pointers: Vec<_> = (0..)
            .step_by(pointer.bytes() as usize)
            .zip(targets)
            .map(|(offset, (symbol, addend))| DataPointer {
                offset,
                symbol,
                addend,
            })
            .collect();
        let bytes = vec![0; 8 * pointers.len()];
        let table_name = UserFuncName::testcase(table_name(function));
        facts.constants.insert(object_name, object);
        (facts.constants).insert(table_name, ConstantData { bytes, pointers });
    }
    facts
}

impl Generator<'_> {
    /// Uses the object in this function's read-only data.
    pub(super) fn read_constant(&mut self) {
        let address = match self.table_entry(&UserFuncName::testcase(object_name(self.index))) {
            None => return,
            Some(address) if self.chance(30) => address,
            Some(_) => self.symbol(object_name(self.index), LEAD),
        };
        let shape = object_shape(self.index, &self.program.shapes);
        let place = Place {
            is_constant: true,
            ..Place::new(Base::Value(address), shape)
        };
        self.scoped(|this| {
            this.observe_place(place);
            this.places.extend([place; 4]);
            this.statements(0..3);
        });
    }

    /// The address of `callee`, loaded from this function's table, if that has it.
    pub(super) fn address_from_table(&mut self, callee: FuncRef) -> Option<Value> {
        match &self.builder.func.dfg.ext_funcs[callee].name {
            ExternalName::TestCase(name) => self.table_entry(&UserFuncName::Testcase(name.clone())),
            _ => None,
        }
    }

    fn table_entry(&mut self, symbol: &UserFuncName) -> Option<Value> {
        let name = table_name(self.index);
        let table = (self.program.facts.constants).get(&UserFuncName::testcase(&name))?;
        let entry = table.pointers.iter().find(|it| it.symbol == *symbol)?;
        let (address, flags) = (self.symbol(name, entry.offset), MemFlagsData::trusted());
        Some(self.builder.ins().load(self.pointer, flags, address, 0))
    }

    /// The address of a byte of data, with the offset in the symbol or in an addition.
    fn symbol(&mut self, name: String, offset: u32) -> Value {
        let folded = self.pick(&[0, offset]);
        let symbol = self.builder.create_global_value(GlobalValueData::Symbol {
            name: ExternalName::testcase(name),
            offset: i64::from(folded).into(),
            colocated: true,
            tls: false,
        });
        let start = self.builder.ins().symbol_value(self.pointer, symbol);
        self.address(Place::new(Base::Value(start), 0), (offset - folded).into())
    }
}
