//! Runs the Rust examples of the pages that are no crate's rustdoc.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct Embedding;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/aot.md")]
struct Aot;

#[cfg(doctest)]
#[doc = include_str!("../../sroa/README.md")]
struct PassReadme;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
