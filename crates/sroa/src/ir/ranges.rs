//! A set of bytes as a few ranges. It may hold more than was put in.

use super::range::overlap;
use core::ops::Range;
use smallvec::SmallVec;

/// Past this many ranges, the narrowest gap is filled.
const MOST: usize = 12;

#[derive(Clone, Default)]
pub struct Ranges(SmallVec<[Range<u32>; 2]>);

impl Ranges {
    pub fn insert(&mut self, mut new: Range<u32>) {
        if new.is_empty() {
            return;
        }
        let first = self.0.partition_point(|range| range.end < new.start);
        let end = self.0.partition_point(|range| range.start <= new.end);
        for old in self.0.drain(first..end) {
            new = new.start.min(old.start)..new.end.max(old.end);
        }
        self.0.insert(first, new);
        if self.0.len() > MOST {
            let gap = |&index: &usize| self.0[index].start - self.0[index - 1].end;
            if let Some(index) = (1..self.0.len()).min_by_key(gap) {
                self.0[index - 1].end = self.0.remove(index).end;
            }
        }
    }

    /// The ranges, by rising offset.
    pub fn all(&self) -> &[Range<u32>] {
        &self.0
    }

    /// The parts that lie in `window`, counted from its start.
    pub fn within(&self, window: Range<u32>) -> impl Iterator<Item = Range<u32>> {
        let start = window.start;
        let parts = self.0.iter().map(move |range| overlap(range, &window));
        (parts.filter(|part| !part.is_empty()))
            .map(move |part| part.start - start..part.end - start)
    }

    /// The first byte of `window` that is not in the set.
    pub fn first_gap(&self, window: Range<u32>) -> Option<u32> {
        let around = self.0.iter().find(|range| range.contains(&window.start));
        Some(around.map_or(window.start, |range| range.end)).filter(|gap| window.contains(gap))
    }
}
