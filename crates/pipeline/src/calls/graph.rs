//! The order in which a batch is worked on.

use super::names::callee_name;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::ir::Function;

/// One function of a batch.
pub struct Turn {
    pub index: usize,
    /// Its name is its alone.
    pub is_unique: bool,
    /// It is in a cycle of calls with other functions.
    pub is_in_cycle: bool,
}

/// Each function comes after its callees, where recursion allows.
pub fn callees_first(funcs: &[Function]) -> Vec<Turn> {
    let mut by_name = FxHashMap::default();
    for (index, func) in funcs.iter().enumerate() {
        by_name
            .entry(&func.name)
            .and_modify(|only| *only = None)
            .or_insert(Some(index));
    }
    let mut callers = vec![Vec::new(); funcs.len()];
    let mut postorder = Vec::with_capacity(funcs.len());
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
            let Some(callee) = callees.next() else {
                postorder.push(*index);
                stack.pop();
                next = None;
                continue;
            };
            next = callee_name(&funcs[*index], callee).and_then(|name| *by_name.get(&name)?);
            if let Some(callee) = next {
                callers[callee].push(*index);
            }
        }
    }
    let in_cycle = in_cycles(&postorder, &callers);
    let turn = |index: usize| Turn {
        index,
        is_unique: by_name[&funcs[index].name].is_some(),
        is_in_cycle: in_cycle[index],
    };
    postorder.into_iter().map(turn).collect()
}

/// Kosaraju's second pass: in reverse postorder, the callers not yet seen share a component.
fn in_cycles(postorder: &[usize], callers: &[Vec<usize>]) -> Vec<bool> {
    let mut in_cycle = vec![false; callers.len()];
    let mut seen = vec![false; callers.len()];
    let mut stack = Vec::new();
    for &root in postorder.iter().rev() {
        if !std::mem::replace(&mut seen[root], true) {
            stack.push(root);
        }
        while let Some(index) = stack.pop() {
            for &caller in &callers[index] {
                if !std::mem::replace(&mut seen[caller], true) {
                    (in_cycle[root], in_cycle[caller]) = (true, true);
                    stack.push(caller);
                }
            }
        }
    }
    in_cycle
}
