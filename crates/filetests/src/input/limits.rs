//! The limit on entity numbers.
//!
//! The reader allocates every entity up to the highest number in a function, so a few bytes of
//! text could ask for any amount of memory. All functions of a file are in memory at once, so they
//! share one allowance. It grows with the text, and a file without gaps never exhausts it.

use super::words::words;

const ALLOWANCE: u64 = 10_000_000;

/// The other entities are larger than a value, and the gaps between them are printed.
const OTHER_COST: u64 = 10;

/// The prefix of each entity that the reader allocates by number, and what one costs.
const ENTITIES: [(&str, u64); 8] = [
    ("v", 1),
    ("block", OTHER_COST),
    ("ss", OTHER_COST),
    ("dss", OTHER_COST),
    ("dt", OTHER_COST),
    ("gv", OTHER_COST),
    ("sig", OTHER_COST),
    ("fn", OTHER_COST),
];

/// The first entity in `text` that the allowance does not cover.
pub(super) fn first_excess(text: &str) -> Option<&str> {
    let mut left = ALLOWANCE + text.len() as u64;
    let mut highest = [0; ENTITIES.len()];
    for word in text.lines().flat_map(words) {
        if word == "function" {
            highest.fill(0);
        } else if let Some((kind, number)) = entity(word)
            && number > highest[kind]
        {
            let cost = u64::from(number - highest[kind]) * ENTITIES[kind].1;
            if cost > left {
                return Some(word);
            }
            left -= cost;
            highest[kind] = number;
        }
    }
    None
}

fn entity(word: &str) -> Option<(usize, u32)> {
    let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let kind = ENTITIES.iter().position(|&(name, _)| name == prefix)?;
    Some((kind, word[prefix.len()..].parse().ok()?))
}

/// The message for what [`first_excess`] found.
pub(super) fn refusal(entity: &str) -> String {
    format!(
        "`{entity}` is past the limit on entity numbers: the functions of a file may together skip \
         {ALLOWANCE} value numbers, or {} numbers of other entities",
        ALLOWANCE / OTHER_COST
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_at_the_limit_pass() {
        assert_eq!(first_excess("function v10000000"), None);
        assert_eq!(first_excess("function ss1000000"), None);
        assert_eq!(first_excess("function ss1000100"), Some("ss1000100"));
    }

    #[test]
    fn functions_share_the_allowance() {
        assert_eq!(first_excess("function v6000000 v6000001"), None);
        let two = "function v6000000 function v6000001";
        assert_eq!(first_excess(two), Some("v6000001"));
    }

    #[test]
    fn names_strings_and_comments_are_no_entities() {
        let harmless = "function %v2000000000 \"v2000000000\" ; v2000000000";
        assert_eq!(first_excess(harmless), None);
        assert_eq!(first_excess("\";\" v2000000000"), Some("v2000000000"));
    }
}
