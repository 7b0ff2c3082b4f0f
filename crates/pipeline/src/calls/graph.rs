//! The call graph of a module, and the order in which its functions are worked on.

use super::names::callee_name;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_sroa::calls::Components;

/// A function, by its place in the module.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Member(u32);
entity_impl!(Member);

/// The place of each function by its name; `None` for a name that several have.
pub fn places(funcs: &[Function]) -> FxHashMap<UserFuncName, Option<usize>> {
    let mut places = FxHashMap::default();
    for (index, func) in funcs.iter().enumerate() {
        let place = places.entry(func.name.clone());
        place.and_modify(|only| *only = None).or_insert(Some(index));
    }
    places
}

/// A level for each function: above those of its callees, where recursion allows.
///
/// The functions of one level need nothing of each other, so they can be worked on at once. A
/// caller from outside a cycle of calls comes after all of it.
pub fn levels(funcs: &[Function], places: &FxHashMap<UserFuncName, Option<usize>>) -> Vec<usize> {
    let callees_of = |func: &Function| {
        let names = func
            .dfg
            .ext_funcs
            .keys()
            .filter_map(|callee| callee_name(func, callee));
        names
            .filter_map(|name| *places.get(&name)?)
            .map(Member::new)
            .collect()
    };
    let callees: PrimaryMap<Member, Vec<Member>> = funcs.iter().map(callees_of).collect();
    let mut callers = SecondaryMap::<Member, Vec<Member>>::new();
    for (caller, callees) in &callees {
        for &callee in callees {
            callers[callee].push(caller);
        }
    }
    let postorder = postorder(&callees);
    let mut components = Components::default();
    components.compute(postorder.iter().rev().copied(), |member| {
        callers[member].iter().copied()
    });

    // Until its turn, a function is at level 0 and so holds nobody back.
    let mut levels = SecondaryMap::<Member, usize>::new();
    let mut tops = SecondaryMap::<Member, usize>::new();
    for member in postorder {
        let leader = components.leader(member);
        let level_of = |&callee: &Member| match components.leader(callee) {
            other if other == leader => levels[callee],
            other => tops[other],
        };
        levels[member] = 1 + callees[member].iter().map(level_of).max().unwrap_or(0);
        tops[leader] = tops[leader].max(levels[member]);
    }
    callees.keys().map(|member| levels[member]).collect()
}

fn postorder(callees: &PrimaryMap<Member, Vec<Member>>) -> Vec<Member> {
    let (mut order, mut seen, mut stack) = (Vec::new(), EntitySet::new(), Vec::new());
    for root in callees.keys() {
        if seen.insert(root) {
            stack.push((root, callees[root].iter()));
        }
        while let Some((member, rest)) = stack.last_mut() {
            match rest.find(|&&callee| seen.insert(callee)) {
                Some(&callee) => stack.push((callee, callees[callee].iter())),
                None => {
                    order.push(*member);
                    stack.pop();
                }
            }
        }
    }
    order
}
