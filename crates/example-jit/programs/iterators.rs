//! An iterator pipeline: `(0..n).map(scramble).filter(keep).enumerate()`, folded into statistics.

#[derive(Clone, Copy)]
enum MaybeInt {
    None,
    Some(i64),
}

#[derive(Clone, Copy)]
enum MaybePair {
    None,
    Some((i64, i64)),
}

struct Range {
    next: i64,
    end: i64,
}

struct Map {
    source: Range,
    factor: i64,
}

struct Filter {
    source: Map,
    mask: i64,
}

struct Enumerate {
    source: Filter,
    count: i64,
}

#[derive(Clone, Copy)]
struct Statistics {
    sum: i64,
    /// The index and the value of the greatest item.
    greatest: MaybePair,
    previous: MaybeInt,
    rises: i64,
}

fn range_next(range: &mut Range) -> MaybeInt {
    if range.next >= range.end {
        return MaybeInt::None;
    }
    range.next += 1;
    MaybeInt::Some(range.next - 1)
}

fn map_next(map: &mut Map) -> MaybeInt {
    match range_next(&mut map.source) {
        MaybeInt::Some(item) => MaybeInt::Some((item * map.factor) & 0xf_ffff),
        MaybeInt::None => MaybeInt::None,
    }
}

fn filter_next(filter: &mut Filter) -> MaybeInt {
    loop {
        let candidate = map_next(&mut filter.source);
        match candidate {
            MaybeInt::Some(item) => {
                if item & filter.mask != 0 {
                    return candidate;
                }
            }
            MaybeInt::None => return candidate,
        }
    }
}

fn enumerate_next(enumerate: &mut Enumerate) -> MaybePair {
    match filter_next(&mut enumerate.source) {
        MaybeInt::Some(item) => {
            enumerate.count += 1;
            MaybePair::Some((enumerate.count - 1, item))
        }
        MaybeInt::None => MaybePair::None,
    }
}

pub fn main(end: i64) -> i64 {
    let source = Range { next: 0, end };
    let source = Map { source, factor: 37 };
    let source = Filter { source, mask: 3 };
    let mut items = Enumerate { source, count: 0 };
    let mut statistics = Statistics {
        sum: 0,
        greatest: MaybePair::None,
        previous: MaybeInt::None,
        rises: 0,
    };
    loop {
        let next = enumerate_next(&mut items);
        let (index, item) = match next {
            MaybePair::Some(pair) => pair,
            MaybePair::None => break,
        };
        let is_greatest = match statistics.greatest {
            MaybePair::Some((_, greatest)) => item > greatest,
            MaybePair::None => true,
        };
        let rose = match statistics.previous {
            MaybeInt::Some(previous) => item > previous,
            MaybeInt::None => false,
        };
        statistics = Statistics {
            sum: statistics.sum + (item ^ index),
            greatest: if is_greatest {
                next
            } else {
                statistics.greatest
            },
            previous: MaybeInt::Some(item),
            rises: statistics.rises + rose as i64,
        };
    }
    match statistics.greatest {
        MaybePair::Some((index, item)) => statistics.sum + statistics.rises + index * item,
        MaybePair::None => -1,
    }
}
