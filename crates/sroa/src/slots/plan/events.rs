//! What each access does to each partition, which decides where the phis are.

use super::parts::{Home, Input, Plan};
use crate::analysis::budget::Budget;
use crate::analysis::uses::access::Kind;
use crate::report::{Reason, Remark};
use crate::slots::phis::{Effect, Phis};

impl Plan {
    pub(super) fn place_phis(&mut self, input: Input, phis: &mut Phis) {
        if !phis.begin(input.graph, self.parts.len()) {
            return;
        }
        self.record_events(input, phis);
        let mut budget = Budget::new(input.func);
        for slot in input.uses.slots.keys() {
            let parts = self.slots[slot].parts;
            if !parts.is_empty()
                && phis
                    .place(input.blocks(), parts.iter(), &mut budget)
                    .is_none()
            {
                self.refuse(slot, Remark::from(Reason::OverBudget));
            }
        }
    }

    fn record_events(&self, input: Input, phis: &mut Phis) {
        let mut handovers = self.handovers.iter().peekable();
        for node in input.graph.nodes() {
            for index in input.uses.in_node(node) {
                let access = &input.uses.accesses[index];
                for part in self.accesses[index].parts.iter() {
                    let data = &self.parts[part];
                    let effect = match access.kind {
                        _ if !self.has_values(part) => continue,
                        Kind::Load | Kind::CopyFrom => Effect::Read,
                        Kind::ReadBack => Effect::Overwrite,
                        Kind::Store | Kind::CopyTo | Kind::Fill => {
                            let bytes = access.bytes();
                            if bytes.start <= data.bytes.start && data.bytes.end <= bytes.end {
                                Effect::Overwrite
                            } else {
                                Effect::PartialWrite
                            }
                        }
                        _ if data.home == Home::Register => Effect::Read,
                        _ => continue,
                    };
                    phis.record(input.blocks(), node, part, effect);
                }
            }
            while let Some(&(_, slot)) = handovers.next_if(|&&(at, _)| at == node) {
                for part in self.slots[slot].parts.iter() {
                    if self.parts[part].home == Home::Register {
                        phis.record(input.blocks(), node, part, Effect::Read);
                    }
                }
            }
        }
    }
}
