//! Holding the second program to what the first has shown at an event.

use super::replay::Replayer;
use super::trace::{Event, Kind, cells_of, compare_known, in_order, marked_words, merge};
use crate::machine::{Cell, Stack, Val};

impl<'a> Replayer<'a> {
    /// Compares all that the next event shows.
    pub(super) fn expect(
        &mut self,
        stack: &mut Stack,
        kind: Kind,
        values: &[Val],
        structs: &[Vec<Cell>],
    ) -> Result<&'a Event, String> {
        let event = self.next_event(kind)?;
        let compared = (self.compare_operands(event, values, structs))
            .and_then(|()| self.compare_lent(stack, event, values))
            .and_then(|()| self.compare_outside(event))
            .and_then(|()| self.compare_slots(stack, event))
            .and_then(|()| self.compare_resting(stack, event));
        compared.map_err(|detail| format!("{}, but {detail}", self.describe(kind)))?;
        self.next += 1;
        Ok(event)
    }

    fn compare_operands(
        &mut self,
        event: &Event,
        values: &[Val],
        structs: &[Vec<Cell>],
    ) -> Result<(), String> {
        let sizes = |structs: &[Vec<Cell>]| structs.iter().map(Vec::len).collect::<Vec<_>>();
        if values.len() != event.values.len() || sizes(structs) != sizes(&event.bytes) {
            return Err("with another signature".to_owned());
        }
        let noun = match event.kind {
            Kind::Call(_) => "argument",
            Kind::Return => "result",
            _ => "payload",
        };
        for (index, (old, new)) in event.values.iter().zip(values).enumerate() {
            if (old.bits ^ new.bits) & !old.unknown != 0 {
                let [new, old] = [new, old].map(|value| value.bits & !old.unknown);
                return Err(format!("{noun} {index} is {new:#x} and not {old:#x}"));
            }
            if old.marks != 0 {
                let [old, new] = [old, new].map(|value| cells_of(value, self.first.layout));
                self.compare_cells(event, &old, &new, |_| format!("{noun} {index}"))?;
            }
        }
        for (index, (old, new)) in event.bytes.iter().zip(structs).enumerate() {
            let name = |offset| format!("byte {offset} of struct argument {index}");
            self.compare_cells(event, old, new, name)?;
        }
        Ok(())
    }

    /// What is only read may as well be read where it was copied from.
    fn compare_lent(
        &mut self,
        stack: &mut Stack,
        event: &Event,
        args: &[Val],
    ) -> Result<(), String> {
        for patch in event.lent.iter().filter(|patch| !patch.cells.is_empty()) {
            let (start, len) = (self.locate(patch, args), patch.cells.len());
            let new = match stack.cells(start, len) {
                Some(cells) => cells.to_vec(),
                None => self.outside(start, len),
            };
            let name =
                |offset| format!("byte {} from a lent pointer", patch.offset + offset as i64);
            self.compare_cells(event, &patch.cells, &new, name)?;
        }
        Ok(())
    }

    fn compare_outside(&mut self, event: &Event) -> Result<(), String> {
        merge(&mut self.written);
        for range in std::mem::take(&mut self.written) {
            let after = event.written.partition_point(|old| old.0 <= range.start);
            let old = after.checked_sub(1).map(|index| &event.written[index]);
            let end = old.map_or(0, |(start, cells)| start + cells.len() as u64);
            if end < range.end {
                let place = self.place(end.max(range.start));
                return Err(format!("has written to {place}, which the input has not"));
            }
        }
        for (start, old) in &event.written {
            let new = self.outside(*start, old.len());
            let place = self.place(*start);
            let name = |offset| format!("byte {offset} from {place} in outside memory");
            self.compare_cells(event, old, &new, name)?;
        }
        Ok(())
    }

    fn compare_slots(&mut self, stack: &mut Stack, event: &Event) -> Result<(), String> {
        let mut extents = Vec::new();
        for (index, old) in &event.reachable {
            let (object, start) = (&self.first.objects[*index], self.places[index]);
            let (name, size) = (object.name(), u64::from(object.size));
            if size > 0 && !stack.has_space(start, size) {
                return Err(format!(
                    "the pointer to {name} is not one to {size} live bytes"
                ));
            }
            let owner = stack.owner(start).map(|owner| &stack.objects[owner]);
            let is_aligned = start.is_multiple_of(object.align.into());
            if !(is_aligned && owner.is_some_and(|new| new.align >= object.align)) {
                return Err(format!("{name} is not aligned to {} bytes", object.align));
            }
            let new = stack.cells(start, old.len()).unwrap_or_default();
            self.compare_cells(event, old, new, |offset| format!("byte {offset} of {name}"))?;
            extents.extend((size > 0).then_some((start, start + size, *index)));
        }
        extents.sort_unstable();
        match extents.windows(2).find(|pair| pair[1].0 < pair[0].1) {
            Some(pair) => {
                let [a, b] = [pair[0].2, pair[1].2].map(|index| self.first.objects[index].name());
                Err(format!("{a} and {b} have both escaped, and share bytes"))
            }
            None => Ok(()),
        }
    }

    fn compare_resting(&self, stack: &Stack, event: &Event) -> Result<(), String> {
        for (object, is_resting) in &event.resting {
            let writes = stack.writes_to(self.places[object], is_resting.len(), self.writes);
            if let Some(offset) = writes.flatten().find(|&offset| is_resting[offset]) {
                let name = self.first.objects[*object].name();
                return Err(format!(
                    "has written byte {offset} of {name}, which has escaped, and the input has not"
                ));
            }
        }
        Ok(())
    }

    /// The known bits must be the same, and a pointer must agree with all others to its object.
    fn compare_cells(
        &mut self,
        event: &Event,
        old: &[Cell],
        new: &[Cell],
        name: impl Fn(usize) -> String,
    ) -> Result<(), String> {
        compare_known(old, new, &name)?;
        let layout = self.first.layout;
        for (offset, word) in marked_words(old, layout) {
            let Some((index, address)) = self.first.pointee(&word) else {
                continue;
            };
            if event.reachable.iter().all(|(object, _)| *object != index) {
                continue;
            }
            let object = &self.first.objects[index];
            let new = new.get(offset..offset + layout.word());
            let new = new.and_then(|new| in_order(Val::gather(new), new.len(), layout).number());
            let start = new.map(|new| (new as u64).wrapping_sub(object.offset(address) as u64));
            let start = start.map(|start| layout.wrap(start));
            if start.is_none_or(|start| *self.places.entry(index).or_insert(start) != start) {
                let (name, object) = (name(offset), object.name());
                return Err(format!("{name} does not point to where {object} is"));
            }
        }
        Ok(())
    }
}
