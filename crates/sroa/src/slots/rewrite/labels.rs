//! Value labels: the frontend's, which must survive, and one for each partition on request.

use super::content::{Piece, Point, Run, Source};
use super::rewriter::Rewriter;
use crate::ir::labels::add_labels;
use crate::report::DebugPiece;
use crate::slots::phis::Part;
use crate::slots::plan::parts::Home;
use cranelift_codegen::ir::ValueLabelStart;
use cranelift_codegen::ir::{RelSourceLoc, ValueLabel};

impl Rewriter<'_> {
    pub(super) fn choose_labels(&mut self) {
        self.scratch.labels.clear();
        let Some(first) = self.setting.options.first_debug_label else {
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
        add_labels(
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
