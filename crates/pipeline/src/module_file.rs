//! The `--module` file: what a module knows and CLIF text cannot say, as JSON.
//!
//! Users keep these files. A key may be added, but none may go or change its meaning.

use crate::calls::facts::{ConstantData, DataPointer, ModuleFacts};
use crate::calls::promises::{Promise, Promises};
use cranelift_codegen::FxHashSet;
use cranelift_codegen::ir::UserFuncName;
use cranelift_sroa::{InlineHint, PointerUse, Summary};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// The contents of a `--module` file. The manual's `clif-util.md` has the format.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModuleFile {
    /// Linkage and read-only data.
    pub facts: ModuleFacts,
    /// What the embedder declared of callees.
    pub promises: Promises,
}

/// Why text is no `--module` file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModuleFileError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for ModuleFileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.line, self.message)
    }
}

impl std::error::Error for ModuleFileError {}

impl ModuleFile {
    /// Parses the text of a file, for a target whose pointers have so many bytes.
    pub fn from_json(text: &str, pointer_bytes: u8) -> Result<Self, ModuleFileError> {
        // `serde` would take an array for the fields in order.
        if let Some(start) = text.find(|c: char| !c.is_whitespace())
            && !text[start..].starts_with('{')
        {
            return Err(ModuleFileError {
                line: 1 + text[..start].matches('\n').count(),
                message: "expected a JSON object with `exports` and `constants`".into(),
            });
        }
        let file: File = serde_json::from_str(text).map_err(|error| {
            let place = format!(" at line {} column {}", error.line(), error.column());
            ModuleFileError {
                line: error.line().max(1),
                message: error
                    .to_string()
                    .replace(&place, &format!(" (column {})", error.column())),
            }
        })?;
        for (symbol, constant) in &file.constants {
            constant
                .check(pointer_bytes)
                .map_err(|error| ModuleFileError {
                    line: line_of_key(text, symbol),
                    message: format!("`{symbol}`: {error}"),
                })?;
        }
        let constant = |(symbol, data): (String, Constant)| {
            let pointers = data.pointers.into_iter().map(|pointer| DataPointer {
                offset: pointer.offset,
                symbol: name_of(&pointer.symbol),
                addend: pointer.addend,
            });
            let (bytes, pointers) = (data.bytes, pointers.collect());
            (name_of(&symbol), ConstantData { bytes, pointers })
        };
        let names = |symbols: Vec<String>| symbols.iter().map(|symbol| name_of(symbol)).collect();
        let functions = file.functions.into_iter();
        Ok(Self {
            facts: ModuleFacts {
                exports: file.exports.map(names),
                inline_only: names(file.inline_only),
                replaceable: names(file.replaceable),
                bound: names(file.bound),
                distant: names(file.distant),
                constants: file.constants.into_iter().map(constant).collect(),
            },
            promises: Promises {
                functions: functions
                    .map(|(key, it)| (name_of(&key), it.into()))
                    .collect(),
                addresses: file
                    .addresses
                    .into_iter()
                    .map(|(key, it)| (key, it.into()))
                    .collect(),
                signatures: file
                    .signatures
                    .into_iter()
                    .map(|(key, it)| (key, it.into()))
                    .collect(),
            },
        })
    }

    /// The text of a file, in which each function and datum has the name that `rename` gives it.
    pub fn to_json(&self, rename: impl Fn(&UserFuncName) -> UserFuncName) -> String {
        let symbol = |name: &UserFuncName| rename(name).to_string().replacen('%', "", 1);
        let constant = |(name, data): (_, &ConstantData)| {
            let pointers = data.pointers.iter().map(|pointer| Pointer {
                offset: pointer.offset,
                symbol: symbol(&pointer.symbol),
                addend: pointer.addend,
            });
            let (bytes, pointers) = (data.bytes.clone(), pointers.collect());
            (symbol(name), Constant { bytes, pointers })
        };
        let sorted = |names: &FxHashSet<_>| {
            let mut symbols = Vec::from_iter(names.iter().map(symbol));
            symbols.sort();
            symbols
        };
        let Promises {
            functions,
            addresses,
            signatures,
        } = &self.promises;
        let file = File {
            exports: self.facts.exports.as_ref().map(sorted),
            inline_only: sorted(&self.facts.inline_only),
            replaceable: sorted(&self.facts.replaceable),
            bound: sorted(&self.facts.bound),
            distant: sorted(&self.facts.distant),
            constants: self.facts.constants.iter().map(constant).collect(),
            functions: functions
                .iter()
                .map(|(key, it)| (symbol(key), it.into()))
                .collect(),
            addresses: addresses
                .iter()
                .map(|(&key, it)| (key, it.into()))
                .collect(),
            signatures: signatures
                .iter()
                .map(|(key, it)| (key.clone(), it.into()))
                .collect(),
        };
        serde_json::to_string_pretty(&file).expect("all keys are text or numbers") + "\n"
    }
}

/// The name that CLIF text writes as `%symbol`, or as `uN:M`.
pub fn name_of(symbol: &str) -> UserFuncName {
    let numbered = || {
        let (namespace, index) = symbol.strip_prefix('u')?.split_once(':')?;
        Some(UserFuncName::user(
            namespace.parse().ok()?,
            index.parse().ok()?,
        ))
    };
    numbered().unwrap_or_else(|| UserFuncName::testcase(symbol.trim_start_matches('%')))
}

// A misspelt key must not pass for one that is left out.
#[derive(Serialize, Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(skip_serializing_if = "Option::is_none")]
    exports: Option<Vec<String>>,
    #[serde(deserialize_with = "distinct_keys")]
    constants: BTreeMap<String, Constant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inline_only: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replaceable: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    bound: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    distant: Vec<String>,
    #[serde(
        deserialize_with = "distinct_keys",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    functions: BTreeMap<String, Callee>,
    #[serde(
        deserialize_with = "distinct_keys",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    addresses: BTreeMap<u64, Callee>,
    #[serde(
        deserialize_with = "distinct_keys",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    signatures: BTreeMap<String, Callee>,
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `bytes` and `pointers`"
)]
struct Constant {
    #[serde(with = "hex")]
    bytes: Vec<u8>,
    #[serde(default)]
    pointers: Vec<Pointer>,
}

impl Constant {
    fn check(&self, pointer_bytes: u8) -> Result<(), String> {
        let mut offsets = Vec::from_iter(self.pointers.iter().map(|it| u64::from(it.offset)));
        offsets.sort_unstable();
        let (width, size) = (u64::from(pointer_bytes), self.bytes.len() as u64);
        if let Some(&[first, second]) = offsets.windows(2).find(|pair| pair[0] + width > pair[1]) {
            return Err(format!("the pointers at {first} and {second} overlap"));
        }
        match offsets.last() {
            Some(last) if last + width > size => Err(format!(
                "the pointer at {last} does not fit in its {size} bytes"
            )),
            _ => Ok(()),
        }
    }
}

/// The line on which `key` is first followed by a colon.
fn line_of_key(text: &str, key: &str) -> usize {
    let quoted = serde_json::Value::from(key).to_string();
    let is_key =
        |&(start, _): &(usize, _)| text[start + quoted.len()..].trim_start().starts_with(':');
    let start = text
        .match_indices(&quoted)
        .find(is_key)
        .map_or(0, |(start, _)| start);
    1 + text[..start].matches('\n').count()
}

/// A map that refuses a second entry for a key, where `serde` would keep the last.
fn distinct_keys<'de, D, K, V>(deserializer: D) -> Result<BTreeMap<K, V>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord + fmt::Display,
    V: Deserialize<'de>,
{
    struct Entries<K, V>(BTreeMap<K, V>);

    impl<'de, K: Deserialize<'de> + Ord + fmt::Display, V: Deserialize<'de>> Visitor<'de>
        for Entries<K, V>
    {
        type Value = BTreeMap<K, V>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(key) = map.next_key()? {
                if self.0.contains_key(&key) {
                    return Err(A::Error::custom(format!("`{key}` is given twice")));
                }
                self.0.insert(key, map.next_value()?);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_map(Entries(BTreeMap::new()))
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "an object with `offset`, `symbol` and `addend`"
)]
struct Pointer {
    offset: u32,
    symbol: String,
    #[serde(default)]
    addend: i64,
}

#[derive(Serialize, Deserialize, Default)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "an object that describes a callee"
)]
struct Callee {
    /// `null` for a pointer that may be kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<Vec<Option<Borrow>>>,
    returns_twice: bool,
    leaf: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    inline: Option<Inline>,
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "null, or an object with `reads` and `writes`"
)]
struct Borrow {
    reads: [i64; 2],
    writes: [i64; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Inline {
    Always,
    Never,
}

impl From<Callee> for Promise {
    fn from(callee: Callee) -> Self {
        let pointer_use = |param| match param {
            Some(Borrow { reads, writes }) => PointerUse::Borrowed {
                reads: reads[0]..reads[1],
                writes: writes[0]..writes[1],
            },
            None => PointerUse::Captured,
        };
        Self {
            summary: callee.params.map(|params| Summary {
                params: params.into_iter().map(pointer_use).collect(),
            }),
            returns_twice: callee.returns_twice,
            is_leaf: callee.leaf,
            inline: match callee.inline {
                Some(Inline::Always) => InlineHint::Always,
                Some(Inline::Never) => InlineHint::Never,
                None => InlineHint::Auto,
            },
        }
    }
}

impl From<&Promise> for Callee {
    fn from(promise: &Promise) -> Self {
        let borrow = |param: &PointerUse| match param {
            PointerUse::Borrowed { reads, writes } => Some(Borrow {
                reads: [reads.start, reads.end],
                writes: [writes.start, writes.end],
            }),
            PointerUse::Captured => None,
        };
        Self {
            params: (promise.summary.as_ref()).map(|it| it.params.iter().map(borrow).collect()),
            returns_twice: promise.returns_twice,
            leaf: promise.is_leaf,
            inline: match promise.inline {
                InlineHint::Always => Some(Inline::Always),
                InlineHint::Never => Some(Inline::Never),
                _ => None,
            },
        }
    }
}
