//! The order in which a batch is worked on.

use super::callee_name;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::ir::Function;

/// The index of each function, after those of its callees where recursion allows, and whether its
/// name is its alone.
pub fn callees_first(funcs: &[Function]) -> Vec<(usize, bool)> {
    let mut by_name = FxHashMap::default();
    for (index, func) in funcs.iter().enumerate() {
        by_name
            .entry(&func.name)
            .and_modify(|only| *only = None)
            .or_insert(Some(index));
    }
    let mut order = Vec::with_capacity(funcs.len());
    let mut seen = vec![false; funcs.len()];
    let mut stack = Vec::new();
    for root in 0..funcs.len() {
        let mut next = Some(root);
        loop {
            if let Some(index) = next.filter(|&index| !std::mem::replace(&mut seen[index], true)) {
                stack.push((index, funcs[index].dfg.ext_funcs.keys()));
            }
            let Some((index, callees)) = stack.last_mut() else {
                break;
            };
            let func = &funcs[*index];
            next = match callees.next() {
                Some(callee) => callee_name(func, callee).and_then(|name| *by_name.get(&name)?),
                None => {
                    order.push((*index, by_name[&func.name].is_some()));
                    stack.pop();
                    None
                }
            };
        }
    }
    order
}
