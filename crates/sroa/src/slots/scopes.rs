//! The content of each partition, during a walk of the dominator tree in preorder.

use super::phis::{Part, Phis};
use crate::analysis::graph::{Graph, Node};
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

#[derive(Default)]
pub struct Scopes<T: Clone + Default> {
    current: SecondaryMap<Part, T>,
    /// Earlier contents, each with the block that replaced it.
    undo: Vec<(Node, Part, T)>,
    node: Node,
}

impl<T: Copy + Default> Scopes<T> {
    pub fn reset(&mut self, parts: usize) {
        self.current.clear();
        self.current.resize(parts);
        self.undo.clear();
    }

    /// Goes back to the end of `parent`. Of the blocks on the way down to here, those below it
    /// come later in reverse postorder.
    #[inline]
    pub fn enter(&mut self, node: Node, parent: Node) {
        while let Some((_, part, old)) = self.undo.pop_if(|entry| entry.0 > parent) {
            self.current[part] = old;
        }
        self.node = node;
    }

    #[inline]
    pub fn get(&self, part: Part) -> T {
        self.current[part]
    }

    #[inline]
    pub fn set(&mut self, part: Part, content: T) {
        let old = core::mem::replace(&mut self.current[part], content);
        self.undo.push((self.node, part, old));
    }

    /// Records what the edges out of the block bring to phis.
    #[inline]
    pub fn leave(&self, graph: &Graph, phis: &Phis, incoming: &mut [T]) {
        if phis.all.is_empty() {
            return;
        }
        for edge in graph.successors(self.node) {
            for phi in phis.in_node(edge.node) {
                let phi = &phis.all[phi];
                incoming[(phi.first_edge + edge.position) as usize] = self.get(phi.part);
            }
        }
    }
}
