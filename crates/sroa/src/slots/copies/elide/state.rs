//! Two objects in one piece of memory: whose value each byte holds, and what a step does to that.

use crate::report::CopyReason;
use alloc::vec::Vec;
use core::ops::Range;

/// One bit for each segment of the guest's bytes.
pub type Mask = u64;

pub const ALL: Mask = Mask::MAX;

/// The guest's bytes, cut where its accesses start and end.
#[derive(Default)]
pub struct Segments {
    cuts: Vec<i64>,
}

impl Segments {
    /// `ranges` lists the accesses, each with whether it matters most. `whole` holds them all.
    pub fn cut(
        &mut self,
        whole: Range<i64>,
        ranges: impl Iterator<Item = (Range<i64>, bool)> + Clone,
    ) {
        const MOST_CUTS: usize = Mask::BITS as usize + 1;
        for takes_all in [true, false] {
            let ranges = ranges.clone().filter(|range| takes_all || range.1);
            self.cuts.clear();
            self.cuts.extend([whole.start, whole.end]);
            self.cuts
                .extend(ranges.flat_map(|(range, _)| [range.start, range.end]));
            self.cuts.sort_unstable();
            self.cuts.dedup();
            if self.cuts.len() <= MOST_CUTS {
                return;
            }
        }
        self.cuts.truncate(MOST_CUTS - 1);
        self.cuts.push(whole.end);
    }

    /// The segments that have some of `bytes`, and those that have no others.
    pub fn masks(&self, bytes: Range<i64>) -> (Mask, Mask) {
        let (starts, ends) = (&self.cuts[..self.cuts.len() - 1], &self.cuts[1..]);
        let below = |n: usize| 1u64.checked_shl(n as u32).unwrap_or(0).wrapping_sub(1);
        let around = below(starts.partition_point(|&start| start < bytes.end))
            & !below(ends.partition_point(|&end| end <= bytes.start));
        let inside = below(ends.partition_point(|&end| end <= bytes.end))
            & !below(starts.partition_point(|&start| start < bytes.start));
        (around, inside)
    }
}

/// What may hold of one of the two objects.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Side {
    /// It has a value here.
    pub defined: Mask,
    /// It has one, and the memory holds another.
    pub stale: Mask,
    pub has_escaped: bool,
}

impl Side {
    fn join(self, other: Self) -> Self {
        Self {
            defined: self.defined | other.defined,
            stale: self.stale | other.stale,
            has_escaped: self.has_escaped | other.has_escaped,
        }
    }
}

/// What may hold at a point. Each field only grows where paths meet.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    pub guest: Side,
    pub host: Side,
    /// The host is not known to be there. To touch such bytes counts as a write: on every path a
    /// copy to the host must follow before anybody can tell.
    pub unbacked: Mask,
}

/// What one step may do to one of the two objects.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub read: Mask,
    pub written: Mask,
    /// Written for certain.
    pub overwritten: Mask,
    /// Given the other object's bytes, which takes no work: the segments around and inside them.
    pub copied: (Mask, Mask),
}

impl Traffic {
    /// Another thread could tell if an access to the object came to pass this step. It can write the
    /// bytes in `mutable`.
    pub fn order(&mut self, mutable: Mask) {
        self.read = ALL;
        self.written |= mutable;
    }
}

#[derive(Default)]
pub struct Step {
    pub guest: Traffic,
    pub host: Traffic,
    pub freed: Mask,
    /// What to say if the host is read too early, and if the guest is read too late.
    pub host_reader: Option<CopyReason>,
}

impl State {
    pub fn join(self, other: Self) -> Self {
        Self {
            guest: self.guest.join(other.guest),
            host: self.host.join(other.host),
            unbacked: self.unbacked | other.unbacked,
        }
    }

    /// Fails if the step could tell that the two objects are one.
    pub fn take(&mut self, step: &Step) -> Result<(), CopyReason> {
        let Step { guest, host, .. } = *step;
        let unbacked = guest.read & self.unbacked & !host.copied.1;
        if host.read & (self.host.stale | guest.written) != 0 {
            return Err(step.host_reader.unwrap_or(CopyReason::BothNeeded));
        }
        if guest.read & self.guest.stale | host.written & (guest.read | guest.written) != 0 {
            return Err(CopyReason::Overwritten);
        }
        self.host.stale |= unbacked | guest.written & self.host.defined;
        self.guest.stale |= host.written & self.guest.defined;
        for (side, traffic) in [(&mut self.guest, guest), (&mut self.host, host)] {
            side.defined |= traffic.written | traffic.copied.0;
            side.stale &= !(traffic.overwritten | traffic.copied.1);
        }
        self.unbacked = self.unbacked & !(guest.copied.1 | host.copied.1) | step.freed;
        Ok(())
    }
}
