//! Value labels: the frontend's, which must survive, and one for each partition on request.

use super::Rewriter;
use super::content::{Piece, Point, Run, Source};
use crate::DebugPiece;
use crate::plan::{Home, Part};
use alloc::vec::Vec;
use cranelift_codegen::ir::{Function, RelSourceLoc, Value, ValueLabel};
use cranelift_codegen::ir::{ValueLabelAssignments, ValueLabelStart};

/// How many label aliases Cranelift follows.
const ALIAS_DEPTH: usize = 10;

impl Rewriter<'_> {
    pub(super) fn choose_labels(&mut self) {
        self.scratch.labels.clear();
        let Some(first) = self.options.first_debug_label else {
            return;
        };
        self.pos.func.collect_debug_info();
        for slot in self.uses.slots.keys() {
            for part in self.plan.slots[slot].parts.iter() {
                let data = &self.plan.parts[part];
                let number = first.as_u32().checked_add(self.report.pieces.len() as u32);
                if let Some(number) =
                    number.filter(|&n| n < u32::MAX && data.home == Home::Register)
                {
                    let label = ValueLabel::from_u32(number);
                    self.scratch.labels[part] = label.into();
                    let (bytes, ty) = (data.bytes.clone(), data.carrier);
                    self.report.pieces.push(DebugPiece {
                        slot,
                        bytes,
                        ty,
                        label,
                    });
                }
            }
        }
    }

    /// Builds the content of `part` now, so that there is one value to put the label on.
    pub(super) fn labelled(
        &mut self,
        part: Part,
        pieces: &[Piece],
        point: Point,
        label: ValueLabel,
    ) -> Run {
        self.goto(point);
        let data = &self.plan.parts[part];
        let value = self.carried(pieces, data.carrier);
        let from =
            RelSourceLoc::from_base_offset(self.func().params.base_srcloc(), self.scratch.srcloc);
        add(
            self.pos.func,
            value,
            [ValueLabelStart { from, label }].into(),
        );
        let piece = Piece::new(
            Source::Value(value, self.target.order),
            data.bytes.len() as u32,
        );
        self.scratch.contents.save(&[piece])
    }
}

/// Gives the labels of `alias` to the value that it stands for. Cranelift would drop them.
pub fn transfer(func: &mut Function, alias: Value) {
    let starts = starts(func, alias);
    add(func, alias, starts);
}

fn starts(func: &Function, mut value: Value) -> Vec<ValueLabelStart> {
    for _ in 0..ALIAS_DEPTH {
        match func
            .dfg
            .values_labels
            .as_ref()
            .and_then(|labels| labels.get(&value))
        {
            Some(ValueLabelAssignments::Starts(starts)) => return starts.clone(),
            Some(ValueLabelAssignments::Alias { value: other, .. }) => value = *other,
            None => break,
        }
    }
    Vec::new()
}

fn add(func: &mut Function, value: Value, mut new: Vec<ValueLabelStart>) {
    let value = func.dfg.resolve_aliases(value);
    match func
        .dfg
        .values_labels
        .as_mut()
        .and_then(|labels| labels.get_mut(&value))
    {
        _ if new.is_empty() => {}
        Some(ValueLabelAssignments::Starts(starts)) => starts.append(&mut new),
        _ => {
            new.append(&mut starts(func, value));
            let labels = func.dfg.values_labels.get_or_insert_default();
            labels.insert(value, ValueLabelAssignments::Starts(new));
        }
    }
}
