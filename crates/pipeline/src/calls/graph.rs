//! The call graph of a module: what can be reached, who calls whom, and in which order to work.

use super::facts::ModuleFacts;
use super::names::{callee_name, full_name};
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Function, GlobalValueData, Inst, InstructionData, UserFuncName};
use cranelift_sroa::calls::{Components, stack_limit_handler};

/// No more pointers of one table are followed.
const LONGEST_TABLE: usize = 64;

/// A function, by its place in the module.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Member(u32);
entity_impl!(Member);

/// The place of each function by its name; `None` for a name that several have.
pub type Places = FxHashMap<UserFuncName, Option<usize>>;

pub fn places(funcs: &[Function]) -> Places {
    let mut places = Places::default();
    for (index, func) in funcs.iter().enumerate() {
        let place = places.entry(func.name.clone());
        place.and_modify(|only| *only = None).or_insert(Some(index));
    }
    places
}

#[derive(Default)]
struct Node {
    is_reached: bool,
    /// It can be called in ways that are not in the graph.
    is_open: bool,
    is_inline_only: bool,
    /// How often constant data points to it.
    pointers: usize,
    /// One entry for each call.
    callees: Vec<Member>,
    callers: Vec<Member>,
    /// The functions that the constant data which it names points to.
    tables: Vec<Member>,
}

pub struct CallGraph {
    nodes: PrimaryMap<Member, Node>,
}

impl CallGraph {
    /// Looks at the functions that can be reached, each once. Unless `has_locals`, all can
    /// but those for inlining only. These are reached from warm code, and only if `inlines`.
    pub fn new(
        funcs: &[&Function],
        places: &Places,
        facts: &ModuleFacts,
        has_locals: bool,
        inlines: bool,
    ) -> Self {
        let exports = facts.exports.as_ref().filter(|_| has_locals);
        let member = |name: &UserFuncName| Some(Member::new((*places.get(name)?)?));
        let mut nodes: PrimaryMap<Member, Node> = (funcs.iter())
            .map(|func| Node {
                is_open: exports.is_none_or(|exports| exports.contains(&func.name))
                    || member(&func.name).is_none(),
                is_inline_only: facts.inline_only.contains(&func.name),
                ..Node::default()
            })
            .collect();
        let pointers = facts.constants.values().flat_map(|data| &data.pointers);
        for target in pointers.filter_map(|pointer| member(&pointer.symbol)) {
            nodes[target].is_open = true;
            nodes[target].pointers += 1;
        }
        let mut stack: Vec<_> = nodes
            .keys()
            .filter(|&node| nodes[node].is_open && !nodes[node].is_inline_only)
            .collect();
        while let Some(caller) = stack.pop() {
            if nodes[caller].is_inline_only && !inlines
                || std::mem::replace(&mut nodes[caller].is_reached, true)
            {
                continue;
            }
            let func = funcs[caller.index()];
            let handler = stack_limit_handler(func).and_then(|it| callee_name(func, it));
            if let Some(handler) = handler.as_ref().and_then(member) {
                nodes[handler].is_open = true;
                stack.push(handler);
            }
            // In the order of their numbers, the instructions are read straight from memory.
            for inst in (0..func.dfg.num_insts()).map(Inst::new) {
                use InstructionData::{Call, FuncAddr, TryCall, UnaryGlobalValue};
                if !matches!(
                    func.dfg.insts[inst],
                    Call { .. } | TryCall { .. } | FuncAddr { .. } | UnaryGlobalValue { .. }
                ) || func.layout.inst_block(inst).is_none()
                {
                    continue;
                }
                let (name, is_call) = match func.dfg.insts[inst] {
                    InstructionData::Call { func_ref, .. }
                    | InstructionData::TryCall { func_ref, .. } => {
                        (callee_name(func, func_ref), true)
                    }
                    InstructionData::FuncAddr { func_ref, .. } => {
                        (callee_name(func, func_ref), false)
                    }
                    InstructionData::UnaryGlobalValue { global_value, .. } => {
                        match &func.global_values[global_value] {
                            GlobalValueData::Symbol { name, .. } => (full_name(func, name), false),
                            _ => continue,
                        }
                    }
                    _ => continue,
                };
                if let Some(callee) = name.as_ref().and_then(member) {
                    if nodes[callee].is_inline_only
                        && func.is_effectively_cold(func.layout.pp_block(inst.into()))
                    {
                        continue;
                    }
                    // A call through the address may yet become a direct one.
                    nodes[caller].callees.push(callee);
                    nodes[callee].callers.push(caller);
                    nodes[callee].is_open |= !is_call;
                    stack.push(callee);
                } else if let Some(data) = name
                    .filter(|_| !is_call)
                    .and_then(|name| facts.constants.get(&name))
                {
                    let pointers = data.pointers.iter().take(LONGEST_TABLE);
                    for target in pointers.filter_map(|pointer| member(&pointer.symbol)) {
                        nodes[caller].tables.push(target);
                        stack.push(target);
                    }
                }
            }
        }
        let mut graph = Self { nodes };
        graph.follow_tables();
        graph
    }

    /// Puts the functions in a table before those that name it, so that a call through the table can
    /// be inlined. That must not make a cycle, which could cost a direct call its turn.
    fn follow_tables(&mut self) {
        let mut reach_tables = EntitySet::new();
        let readers: Vec<_> = self
            .nodes
            .keys()
            .filter(|&node| !self.nodes[node].tables.is_empty())
            .collect();
        let mut stack = readers.clone();
        while let Some(node) = stack.pop() {
            if reach_tables.insert(node) {
                stack.extend(&self.nodes[node].callers);
            }
        }
        for reader in readers {
            for target in std::mem::take(&mut self.nodes[reader].tables) {
                if !reach_tables.contains(target) {
                    self.nodes[reader].callees.push(target);
                    self.nodes[target].callers.push(reader);
                }
            }
        }
    }

    pub fn is_reached(&self, index: usize) -> bool {
        self.nodes[Member::new(index)].is_reached
    }

    /// The function that has the one call of this one, if nothing else can reach it.
    fn only_caller(&self, index: usize) -> Option<usize> {
        match &self.nodes[Member::new(index)] {
            Node {
                is_open: false,
                is_inline_only: false,
                callers,
                ..
            } if callers.len() == 1 => Some(callers[0].index()),
            _ => None,
        }
    }

    /// Whether only the calls in the graph can reach it.
    pub fn is_local(&self, index: usize) -> bool {
        !self.nodes[Member::new(index)].is_open
    }

    /// How many calls of this one the module has, or may come to have through its address.
    pub fn calls_of(&self, index: usize) -> usize {
        let node = &self.nodes[Member::new(index)];
        node.callers.len() + node.pointers
    }

    /// A level for each function: above those of its callees, where recursion allows.
    ///
    /// The functions of one level need nothing of each other, so they can be worked on at once. A
    /// caller from outside a cycle of calls comes after all of it.
    pub fn levels(&self) -> Vec<usize> {
        let postorder = self.postorder();
        let mut components = Components::default();
        components.compute(postorder.iter().rev().copied(), |member| {
            self.nodes[member].callers.iter().copied()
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
            levels[member] = 1 + self.nodes[member]
                .callees
                .iter()
                .map(level_of)
                .max()
                .unwrap_or(0);
            tops[leader] = tops[leader].max(levels[member]);
        }
        self.nodes.keys().map(|member| levels[member]).collect()
    }

    /// For each function, its only caller, if it is to move there. A body that moves is worked on
    /// again in each function of a chain, so long chains are cut.
    pub fn hosts(&self) -> Vec<Option<usize>> {
        const LONGEST_CHAIN: u32 = 32;
        let (mut hosts, mut lengths) = (vec![None; self.nodes.len()], vec![0; self.nodes.len()]);
        for index in self.postorder().into_iter().map(Member::index) {
            hosts[index] = (self.only_caller(index)).filter(|_| lengths[index] < LONGEST_CHAIN);
            if let Some(host) = hosts[index] {
                lengths[host] = lengths[host].max(lengths[index] + 1);
            }
        }
        hosts
    }

    fn postorder(&self) -> Vec<Member> {
        let (mut order, mut seen, mut stack) = (Vec::new(), EntitySet::new(), Vec::new());
        for root in self.nodes.keys() {
            if seen.insert(root) {
                stack.push((root, self.nodes[root].callees.iter()));
            }
            while let Some((member, rest)) = stack.last_mut() {
                match rest.find(|&&callee| seen.insert(callee)) {
                    Some(&callee) => stack.push((callee, self.nodes[callee].callees.iter())),
                    None => {
                        order.push(*member);
                        stack.pop();
                    }
                }
            }
        }
        order
    }
}
