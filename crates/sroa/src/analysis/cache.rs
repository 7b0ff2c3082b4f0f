//! The one owner of the analyses. It computes each when first asked, and drops what a change
//! outdates, so a pass that asks always gets facts about the function as it now is.

use super::dominators::Dominators;
use super::frequency::Frequencies;
use super::graph::Graph;
use super::uses::table::{Scanned, Setting, Uses};
use cranelift_codegen::ir::Function;

/// What a pass did to the function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[must_use]
pub enum Changed {
    #[default]
    Nothing,
    /// Slots that nothing touches have given up their space.
    Space,
    /// Instructions, slots, or block parameters and their arguments. Each reachable block has the
    /// same terminator with the same targets, and is as cold as it was.
    Instructions,
    Graph,
}

impl Changed {
    /// This if `condition` holds, and otherwise nothing.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::Nothing }
    }
}

/// An analysis whose memory outlasts its facts.
#[derive(Default)]
struct Cached<T> {
    value: T,
    is_valid: bool,
}

impl<T> Cached<T> {
    fn get(&mut self, compute: impl FnOnce(&mut T)) -> &T {
        if !core::mem::replace(&mut self.is_valid, true) {
            compute(&mut self.value);
        }
        &self.value
    }
}

/// The graph, and all that follows from it.
#[derive(Clone, Copy)]
pub struct Flow<'a> {
    pub graph: &'a Graph,
    pub dominators: &'a Dominators,
    pub frequencies: &'a Frequencies,
}

#[derive(Default)]
pub struct Cache {
    graph: Cached<Graph>,
    has_old_arguments: bool,
    dominators: Cached<Dominators>,
    frequencies: Cached<Frequencies>,
    uses: Cached<Uses>,
    uses_with_params: Uses,
    is_uncounted: bool,
    /// How often the function was scanned.
    pub scans: u64,
}

impl Cache {
    /// Forgets the last function.
    pub fn reset(&mut self) {
        (self.graph.is_valid, self.uses.is_valid) = (false, false);
        (self.dominators.is_valid, self.frequencies.is_valid) = (false, false);
        self.uses.value.reset();
        self.uses_with_params.reset();
        self.scans = 0;
    }

    pub fn invalidate(&mut self, func: &Function, changed: Changed) {
        if changed == Changed::Space && self.uses.is_valid {
            self.uses.value.note_released(func);
        }
        if changed >= Changed::Instructions {
            self.has_old_arguments = true;
            self.uses.is_valid = false;
        }
        if changed == Changed::Graph {
            self.graph.is_valid = false;
            self.dominators.is_valid = false;
            self.frequencies.is_valid = false;
        }
    }

    pub fn graph(&mut self, func: &Function) -> &Graph {
        if core::mem::take(&mut self.has_old_arguments) && self.graph.is_valid {
            self.graph.value.read_arguments(func);
        }
        self.graph.get(|graph| graph.compute(func))
    }

    pub fn dominators(&mut self, func: &Function) -> (&Graph, &Dominators) {
        self.graph(func);
        let graph = &self.graph.value;
        (graph, self.dominators.get(|tree| tree.compute(graph)))
    }

    pub fn flow(&mut self, func: &Function) -> Flow<'_> {
        self.dominators(func);
        let (graph, dominators) = (&self.graph.value, &self.dominators.value);
        let frequencies = self
            .frequencies
            .get(|it| it.compute(func, graph, dominators));
        Flow {
            graph,
            dominators,
            frequencies,
        }
    }

    /// The scan, for the remarks. It counts only once a pass asks for it.
    #[inline]
    pub fn peek(&mut self, func: &Function, setting: Setting) -> &Uses {
        if !self.uses.is_valid {
            self.graph(func);
            self.is_uncounted = true;
        }
        let graph = &self.graph.value;
        (self.uses).get(|uses| uses.compute(func, graph, setting, false))
    }

    #[inline]
    pub fn scan<'a>(&'a mut self, func: &Function, setting: Setting<'a>) -> Scanned<'a> {
        self.peek(func, setting);
        self.scans += u64::from(core::mem::take(&mut self.is_uncounted));
        Scanned {
            graph: &self.graph.value,
            uses: &self.uses.value,
            options: setting.options,
            target: setting.target,
        }
    }

    /// Both [`Cache::scan`] and [`Cache::flow`].
    pub fn all<'a>(&'a mut self, func: &Function, setting: Setting<'a>) -> (Scanned<'a>, Flow<'a>) {
        self.scan(func, setting);
        self.flow(func);
        let (graph, uses) = (&self.graph.value, &self.uses.value);
        let Setting {
            options, target, ..
        } = setting;
        let (dominators, frequencies) = (&self.dominators.value, &self.frequencies.value);
        (
            Scanned {
                graph,
                uses,
                options,
                target,
            },
            Flow {
                graph,
                dominators,
                frequencies,
            },
        )
    }

    /// A scan that also follows the pointer parameters. It is not kept.
    pub fn scan_with_params(&mut self, func: &Function, setting: Setting) -> (&Uses, Flow<'_>) {
        self.flow(func);
        self.scans += 1;
        let graph = &self.graph.value;
        self.uses_with_params.compute(func, graph, setting, true);
        let (dominators, frequencies) = (&self.dominators.value, &self.frequencies.value);
        (
            &self.uses_with_params,
            Flow {
                graph,
                dominators,
                frequencies,
            },
        )
    }
}
