//! Ranges of bytes and of indices.

use core::ops::Range;

/// Grows `hull` to cover `range`.
#[inline]
pub fn widen(hull: &mut Range<u32>, range: Range<u32>) {
    if Range::is_empty(hull) {
        *hull = range;
    } else if !range.is_empty() {
        *hull = hull.start.min(range.start)..hull.end.max(range.end);
    }
}

#[inline]
pub fn overlap(a: &Range<u32>, b: &Range<u32>) -> Range<u32> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

#[inline]
pub fn indices(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
