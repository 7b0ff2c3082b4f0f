//! The bodies that an embedder has given for imports, and the imports that it may give one for.

use crate::calls::declared::Declared;
use crate::calls::names::referred_function;
use cranelift_codegen::ir::Function;
use cranelift_codegen::{FxHashMap, FxHashSet};
use cranelift_module::{FuncId, Linkage, ModuleDeclarations};
use cranelift_sroa::calls::insts;

/// `T` is what is held of a function.
pub struct Imports<T> {
    /// Those that no batch has needed so far.
    bodies: FxHashMap<FuncId, T>,
    /// The imports that warm code refers to, and those of them that the embedder is yet to hear of.
    needed: FxHashSet<FuncId>,
    untold: Vec<FuncId>,
    /// The definitions and needed bodies whose references are yet to be looked at.
    unsearched: Vec<FuncId>,
}

impl<T> Default for Imports<T> {
    fn default() -> Self {
        let (bodies, needed, untold, unsearched) = Default::default();
        Self {
            bodies,
            needed,
            untold,
            unsearched,
        }
    }
}

impl<T: AsRef<Function>> Imports<T> {
    pub fn add_body(&mut self, id: FuncId, body: T) {
        self.bodies.insert(id, body);
        self.unsearched
            .extend(self.needed.contains(&id).then_some(id));
    }

    pub fn note_definition(&mut self, id: FuncId) {
        self.bodies.remove(&id);
        self.unsearched.push(id);
    }

    /// The needed imports that have no body, each once. `held` gives the definitions.
    pub fn wanted<'a>(
        &mut self,
        declarations: &ModuleDeclarations,
        held: impl Fn(FuncId) -> Option<&'a Function>,
    ) -> Vec<FuncId> {
        self.search(declarations, held);
        let mut wanted = std::mem::take(&mut self.untold);
        wanted.retain(|&id| is_import(declarations, id) && !self.bodies.contains_key(&id));
        wanted
    }

    /// The bodies that the next batch needs.
    pub fn take_needed<'a>(
        &mut self,
        declarations: &ModuleDeclarations,
        held: impl Fn(FuncId) -> Option<&'a Function>,
    ) -> Vec<(FuncId, T)> {
        if self.bodies.is_empty() {
            self.unsearched.clear();
        }
        self.search(declarations, held);
        let is_needed =
            |&id: &FuncId, _: &mut T| self.needed.contains(&id) && is_import(declarations, id);
        self.bodies.extract_if(is_needed).collect()
    }

    fn search<'a>(
        &mut self,
        declarations: &ModuleDeclarations,
        held: impl Fn(FuncId) -> Option<&'a Function>,
    ) {
        while let Some(id) = self.unsearched.pop() {
            let Some(func) = held(id).or(self.bodies.get(&id).map(T::as_ref)) else {
                continue;
            };
            let warm = func
                .layout
                .blocks()
                .filter(|&it| !func.is_effectively_cold(it));
            let names = warm
                .flat_map(|it| insts(func, it))
                .filter_map(|it| referred_function(func, it));
            for callee in names.filter_map(|name| Declared(declarations).func_id(&name)) {
                if is_import(declarations, callee) && self.needed.insert(callee) {
                    self.untold.push(callee);
                    self.unsearched.push(callee);
                }
            }
        }
    }
}

pub fn is_import(declarations: &ModuleDeclarations, id: FuncId) -> bool {
    declarations.get_function_decl(id).linkage == Linkage::Import
}
